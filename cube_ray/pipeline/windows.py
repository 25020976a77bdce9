"""The stretches of the epoch that decoders are trained on."""

from itertools import count

import numpy as np

from cube_ray.config.study import TimeCourse
from cube_ray.data.cohort import Cohort

Samples = tuple[int, int]  # a window, as [start, stop) on the cohort's time axis
TIME_ROUNDING = 1e-6


def time_windows(settings: TimeCourse, cohort: Cohort) -> list[Samples]:
    """[0, t) for each t below `width`, then [t - width, t) to the end of the epoch."""
    times, period = np.array(cohort.times), 1 / cohort.sfreq
    early = times[(times > TIME_ROUNDING) & (times < settings.width - TIME_ROUNDING)]
    bounds = [(0.0, end) for end in early[settings.early_stride - 1 :: settings.early_stride]]
    for start in count(0.0, max(settings.step, period)):
        if start + settings.width > times[-1] + period + TIME_ROUNDING:
            break
        bounds.append((start, start + settings.width))
    whole = [bound for bound in bounds if bound[0] > times[0] - period + TIME_ROUNDING]
    found = np.searchsorted(times, np.reshape(whole, (-1, 2)) - TIME_ROUNDING).tolist()
    return list(dict.fromkeys((start, stop) for start, stop in found if start < stop))


def in_seconds(cohort: Cohort, samples: Samples) -> tuple[float, float]:
    start, end = cohort.times[samples[0]], cohort.times[samples[1] - 1] + 1 / cohort.sfreq
    return round(start, 6) + 0.0, round(end, 6)  # adding zero turns -0.0 into 0.0
