"""Fill a gap in a noisy oscillator and forecast it: python examples/series.py PICTURE.png"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import lfilter

from diffnet.estimators import DiffusionForecaster, DiffusionImputer

truth = lfilter([1], [1, -1.8, 0.97], np.random.default_rng(1).normal(size=(500, 1)), axis=0)
frames, gap, future = np.arange(500), slice(420, 440), slice(475, 500)
given = truth[: future.start].copy()
given[gap] = np.nan

imputer = DiffusionImputer(random_state=0).fit(given)
forecaster = DiffusionForecaster(random_state=0).fit(given)
filled = [part[gap] for part in (imputer.transform(given), *imputer.transform_interval(given))]
forecast = forecaster.predict(given, ahead=25), *forecaster.predict_interval(given, ahead=25)

figure = Figure(figsize=(8, 2.8), layout="constrained")
axes = figure.subplots()
axes.plot(given, color="black", label="Given")
axes.plot(truth, ":", color="black", label="Withheld")
for label, span, (mean, lower, upper) in ("Imputed", gap, filled), ("Forecast", future, forecast):
    (line,) = axes.plot(frames[span], mean, label=label)
    axes.fill_between(frames[span], lower[:, 0], upper[:, 0], color=line.get_color(), alpha=0.2)
axes.set(xlim=(390, 499), xlabel="Frame", ylabel="Value")
figure.legend(loc="outside upper center", ncols=4, frameon=False)
figure.savefig(sys.argv[1], dpi=100)
