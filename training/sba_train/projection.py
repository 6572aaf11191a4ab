"""Linear algebra that brings a teacher's vectors into the network's output space."""

import numpy as np

from sba_infer.arrays import Floats


def unit(vectors: Floats) -> Floats:
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return units


def pca(vectors: Floats, size: int, whitening: float = 0.0) -> Floats:
    """The principal components, as centred vectors of unit length, like the network's own.

    Each component is divided by its standard deviation to the power of `whitening`.
    """
    centred = vectors - vectors.mean(axis=0)
    components = centred @ principal_axes(centred, size - 1)
    components /= components.std(axis=0) ** whitening
    return unit(components @ centred_basis(size)[: components.shape[1]])


def principal_axes(centred: Floats, count: int) -> Floats:
    axes: Floats = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return axes


def centred_basis(size: int) -> Floats:
    """Orthonormal rows, one fewer than `size`, that span the vectors whose mean is zero."""
    seeds = np.random.default_rng(0).normal(size=(size, size))
    seeds[:, 0] = 1
    return np.linalg.qr(seeds)[0][:, 1:].T.astype(np.float32)


def procrustes(source: Floats, target: Floats) -> Floats:
    """The rotation that brings the rows of `source` nearest to those of `target`."""
    left, _, right = np.linalg.svd(source.T @ target, full_matrices=False)
    rotation: Floats = left @ right
    return rotation
