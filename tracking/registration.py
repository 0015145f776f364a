"""How a face moved between two frames, to a fraction of a pixel (Lucas and Kanade's method).

A pose is the two corners of a mouth, as complex numbers: it fixes a position, a scale and a roll.
"""

import numpy as np

from tracking.views import View

_FACE = View(columns=32, rows=36, span=2.4, drop=-0.65)  # from the eyes to the lower lip
_BLUR = 0.9
_PIXEL = _FACE.span / _FACE.columns  # in mouth widths, as all lengths are here
_X, _Y = np.meshgrid(*(np.arange(1, n - 1) - (n - 1) / 2 for n in (_FACE.columns, _FACE.rows)))
_POINTS = (_PIXEL * (_X + 1j * _Y) + 1j * _FACE.drop).ravel()  # from the middle of the mouth
# Speech moves all that is below the nose. That part decides only in close-ups, which have no other.
_RIGIDITY = np.where(_POINTS.imag < -0.45, 1, 0.1)
# How far off a guess may be in x, y, scale, roll, contrast and brightness.
_PRECISION = np.array([0.015, 0.015, 0.007, 0.05, 1, 100]) ** -2.0
_LEAST_NOISE = 0.15  # grey levels
_STEPS, _CONVERGED = 8, 0.05 * _PIXEL


class Template:
    """The face around a mouth in one frame, to be found again in another."""

    def __init__(self, image: np.ndarray, pose: np.ndarray) -> None:
        self.pose = pose
        picture = _FACE.sample(image, _corners(pose), _BLUR)
        self.levels = picture[1:-1, 1:-1].ravel()
        across = picture[1:-1, 2:] - picture[1:-1, :-2]
        down = picture[2:, 1:-1] - picture[:-2, 1:-1]
        shift = (across + 1j * down).ravel() / (2 * _PIXEL)
        factor = shift * _POINTS.conj()
        exposure = self.levels - self.levels.mean(), np.ones_like(self.levels)
        self.jacobian = np.array([shift.real, shift.imag, factor.real, factor.imag, *exposure])
        self.weights = _RIGIDITY * _in_frame(image, pose)

    def find(self, image: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The template's pose in `image`, by Gauss-Newton steps."""
        pose, weights, moved = guess, self.weights * _in_frame(image, guess), np.zeros(6)
        for _ in range(_STEPS):
            levels = _FACE.sample(image, _corners(pose), _BLUR)[1:-1, 1:-1].ravel()
            step = self._step(levels - self.levels, weights, moved)
            moved[:4] += step[:4]
            shift, factor = step[:4].view(complex)
            pose = pose - (shift + factor * np.array([-0.5, 0.5])) * (pose[1] - pose[0])
            if abs(shift) + abs(factor) / 2 < _CONVERGED:
                break
        return pose

    def _step(self, change: np.ndarray, weights: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """Least squares, and again with Cauchy weights, which discount blinks, lips and hands."""
        robust, noise = weights, 1.0
        for _ in range(2):
            weighted, prior = self.jacobian * robust, noise**2 * _PRECISION
            normal = weighted @ self.jacobian.T + np.diag(prior)
            step = np.linalg.solve(normal, weighted @ change - prior * moved)
            residuals = np.abs(change - step @ self.jacobian)
            noise = residuals @ weights / (weights.sum() + 1e-9) + _LEAST_NOISE
            robust = weights / (1 + (residuals / (3 * noise)) ** 2)
        return step


def _corners(pose: np.ndarray) -> np.ndarray:
    return pose.view(float).reshape(2, 2)


def _in_frame(image: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Which points are clear of the frame's edge, which does not move with the face."""
    middle = complex(image.shape[1] - 1, image.shape[0] - 1) / 2
    along = pose[1] - pose[0]
    points, margin = pose[0] + along / 2 - middle + along * _POINTS, 1.5 * _PIXEL * abs(along)
    return (abs(points.real) < middle.real - margin) & (abs(points.imag) < middle.imag - margin)
