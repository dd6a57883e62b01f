"""Hadron lists (catalogs), species names and feed-down."""

from hrgx.hadrons.catalog import open_catalog
from hrgx.hadrons.check import check_catalog
from hrgx.hadrons.expressions import Expression
from hrgx.hadrons.feed_down import count_channel_products, feed_down_matrix, get_species_weights
from hrgx.hadrons.feed_down_settings import (
    FEED_DOWNS,
    FeedDownTable,
    is_by_species,
    normalise_feed_down,
    parse_feed_down,
)
from hrgx.hadrons.fist_writer import write_fist_catalog
from hrgx.hadrons.merging import merge_catalogs
from hrgx.hadrons.names import CATALOGS, NUCLEI, get_antiparticle, get_pdg_code
from hrgx.hadrons.parsing import parse_species
from hrgx.hadrons.schema import deserialise_catalog, serialise_catalog

__all__ = [
    "CATALOGS",
    "FEED_DOWNS",
    "NUCLEI",
    "Expression",
    "FeedDownTable",
    "check_catalog",
    "count_channel_products",
    "deserialise_catalog",
    "feed_down_matrix",
    "get_antiparticle",
    "get_pdg_code",
    "get_species_weights",
    "is_by_species",
    "merge_catalogs",
    "normalise_feed_down",
    "open_catalog",
    "parse_feed_down",
    "parse_species",
    "serialise_catalog",
    "write_fist_catalog",
]
