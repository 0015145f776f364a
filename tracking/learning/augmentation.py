"""Make a few hundred smiling portraits look like anybody, doing anything."""

import math

import numpy as np

from tracking.contours import RIGHT_CORNER
from tracking.learning.appearance import grey_head, restyle_head, restyle_mouth
from tracking.learning.examples import Example
from tracking.learning.expression import express, random_expression
from tracking.learning.hands import hold_hand_near
from tracking.learning.heads import Head
from tracking.learning.turning import relight, turn

_TURNS = ((1, 0.22, 30), (0, 0.62, 58))  # the axis, the share of heads, and the most degrees
_NARROWEST = 0.42  # of its first width: a mouth that is rounded and turned further is a blur


def augmented(example: Example, rng: np.random.Generator) -> Head:
    """Somebody new, with another expression, turned and lit another way. Some stay as they are."""
    head = grey_head(example, rng)
    if rng.uniform() < (0.1 if example.relief else 0.3):  # videos have real expressions to teach
        return head
    restyle_head(head, example, rng)
    expression = random_expression(head, rng)
    if example.rendered:  # its lips are already of every fullness
        expression = expression._replace(thickness=expression.thickness.clip(max=1))
    express(head, expression, rng)
    restyle_mouth(head, rng)
    if rng.uniform() < 0.3:
        relight(head, rng)
    trust = 1 if example.relief else 0.5  # a guessed depth bears less turning
    for axis, share, degrees in _TURNS:
        if rng.uniform() < trust * share:
            turn(head, axis, rng.choice([-1, 1]) * np.sqrt(rng.uniform(0.03, 1)) * trust * degrees)
    if math.dist(*head.outer[::RIGHT_CORNER]) < _NARROWEST:
        return augmented(example, rng)
    if rng.uniform() < 0.12:
        hold_hand_near(head, rng)
    head.grey *= min(1, 255 / (np.percentile(head.grey[::4, ::4], 99.5) + 1))
    return head
