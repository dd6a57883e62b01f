import pickle

import pytest

import hrgx
from hrgx.models.parameters import ParameterSpec
from hrgx.models.protocol import Model, check_model


def compute_square(T):
    return {"square": T**2}


USER_MODEL = hrgx.Model(compute_square, {"T": (100, 200)}, vectorized=True)


@pytest.mark.parametrize(
    "build_model",
    [hrgx.HRG, lambda: USER_MODEL, lambda: hrgx.Emulator.train(hrgx.design(USER_MODEL, points=20, seed=1))],
    ids=["HRG", "Model", "Emulator"],
)
def test_public_models_implement_protocol(build_model):
    model = build_model()
    assert isinstance(model, Model)
    assert isinstance(model.parameter_specs["T"], ParameterSpec)
    assert model.solved == ()
    assert model in {model}
    assert pickle.loads(pickle.dumps(model)).parameter_specs == model.parameter_specs
    assert (model.serialise_model() is not None) == isinstance(model, hrgx.HRG)


@pytest.mark.parametrize("argument", [compute_square, "HRG", None])
def test_other_objects_are_rejected(argument):
    with pytest.raises(hrgx.InputError, match="The model must be"):
        check_model(argument)
