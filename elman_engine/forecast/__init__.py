"""The forecaster: causal features, an Elman network, and a readout for every step of the horizon."""
