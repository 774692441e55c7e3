"""The compiled loops of the forecaster. They check nothing: callers see to shapes and indices."""
