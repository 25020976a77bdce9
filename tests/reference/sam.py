"""SAM as its documentation shows it: the oracle, and the benchmark's baseline."""

import numpy as np
from segment_anything import SamAutomaticMaskGenerator


def stock_generator(sam, settings):
    return SamAutomaticMaskGenerator(
        sam,
        points_per_side=settings.points_per_side,
        pred_iou_thresh=settings.iou_threshold,
        stability_score_thresh=settings.stability_threshold,
        box_nms_thresh=settings.overlap_threshold,
    )


def stock_labels(generator, canvas):
    labels = np.zeros(canvas.shape[:2], np.uint16)
    masks = sorted(generator.generate(canvas), key=lambda mask: mask["area"], reverse=True)
    for number, mask in enumerate(masks, 1):
        labels[mask["segmentation"]] = number
    return labels


def agreement(a, b):
    """The share of pixels in the same segment, under the best one-to-one renaming of segments."""
    from scipy.optimize import linear_sum_assignment

    shared = np.zeros((int(a.max()) + 1, int(b.max()) + 1), int)
    np.add.at(shared, (a.ravel(), b.ravel()), 1)
    return shared[linear_sum_assignment(shared, maximize=True)].sum() / a.size


def plain_painting(canvas, labels, average=np.mean):
    painted = np.zeros_like(canvas)
    for label in np.unique(labels):
        painted[labels == label] = average(canvas[labels == label], axis=0)
    return painted
