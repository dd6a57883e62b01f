"""`HRG`: validated options, batched responses, observables for fits, and labelled evaluation on grids."""
