"""The torch modules behind `diffnet.estimators`."""
