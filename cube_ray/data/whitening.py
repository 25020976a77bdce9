"""Multivariate noise normalisation: whitening by the mean of the trials' shrunk covariances."""

import numpy as np


def sum_covariances(trials: np.ndarray) -> np.ndarray:
    """The sum over [trials, channels, times] of each trial's channel covariance.

    Each is scikit-learn's `shrinkage="auto"`: standardise, Ledoit-Wolf, scale back. Its closed
    form is computed here for all trials at once.
    """
    _, channels, times = trials.shape
    standard = trials - trials.mean(axis=2, keepdims=True)
    deviation = np.sqrt(np.einsum("nct,nct->nc", standard, standard) / times)
    standard /= np.where(deviation > 0, deviation, 1)[:, :, None]
    correlation = (standard @ standard.transpose(0, 2, 1)).astype(np.float64) / times

    mean_variance = np.einsum("ncc->n", correlation) / channels
    squared_norm = np.einsum("ncd,ncd->n", correlation, correlation)
    power = np.einsum("nct,nct->nt", standard, standard).astype(np.float64)
    uncertainty = (np.mean(power**2, axis=1) - squared_norm) / times
    distance = squared_norm - channels * mean_variance**2  # from a multiple of the identity
    shrinkage = np.clip(uncertainty / np.maximum(distance, 1e-12), 0, 1)

    scale = deviation.astype(np.float64)
    kept = np.einsum("ncd,nc,nd->cd", correlation, scale * (1 - shrinkage)[:, None], scale)
    return kept + np.diag((shrinkage * mean_variance) @ scale**2)


def inverse_square_root(covariance: np.ndarray) -> np.ndarray:
    """Directions without variance, such as a flat channel, map to zero."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * reciprocal_root(variances, 1e-12 * variances.max())) @ directions.T


def whitening_across_units(covariance: np.ndarray) -> np.ndarray:
    """Standardises first: beside volts, tesla would be lost in rounding."""
    scale = reciprocal_root(np.diag(covariance))
    return inverse_square_root(covariance * np.outer(scale, scale)) * scale


def reciprocal_root(variances: np.ndarray, floor: float | np.ndarray = 0) -> np.ndarray:
    return np.where(variances > floor, variances, np.inf) ** -0.5
