import cv2
import numpy as np
import pytest
import torch
from support.faces import errors, shipped_model

from lipread.synthetic import render_clip
from tracking import PaperTracker, Snake, well_placed
from tracking.contours import corners_of, normalise


def silhouettes(speaker=0):
    """Dark lips on plain skin, whose only edge is the outer contour."""
    outer = render_clip(0, speaker, "one", 0).outer[:10]
    frames = np.full((len(outer), 75, 100), 200, np.uint8)
    for frame, contour in zip(frames, outer, strict=True):
        cv2.fillPoly(frame, [np.round(16 * contour).astype(np.int32)], 60, shift=4)
    return torch.from_numpy(frames), torch.from_numpy(outer)


@pytest.fixture(params=["snake", "paper"])
def tracker(request):
    return Snake() if request.param == "snake" else PaperTracker(shipped_model().outlines)


def test_a_rough_start_is_drawn_to_a_clear_edge(tracker):
    frames, outer = silhouettes()
    start = corners_of(outer[:1]) + torch.tensor([[4, 5], [-2, 4]])
    assert errors(tracker(frames[None], start)[0], outer).mean() < 0.025
    tracker.rate = 0
    assert errors(tracker(frames[None], start)[0], outer).mean() > 0.05


def test_each_clip_of_a_ragged_batch_is_tracked_as_it_is_alone(tracker, device):
    frames, outer = map(torch.stack, zip(silhouettes(0), silhouettes(1), strict=True))
    frames, start = frames.float(), corners_of(outer[:, 0])
    alone = [tracker(frames[:1], start[:1])[0], tracker(frames[1:, :4], start[1:])[0]]
    frames[1, 4:] = torch.nan
    both = tracker.to(device)(frames.to(device), start.to(device), torch.tensor([10, 4])).cpu()
    tracker.cpu()
    assert (both[0] - alone[0]).abs().mean() < 0.1
    assert (both[1, :4] - alone[1]).abs().mean() < 0.1
    assert both[1, 4:].eq(both[1, 3]).all()


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_a_frame_that_is_not_finite_is_refused(tracker, value):
    frames, outer = silhouettes()
    frames, start = frames[None].float(), corners_of(outer[:1])
    with pytest.raises(ValueError, match=r"corners.* must be finite"):
        tracker(frames, start * value)
    frames[0, 3, 40, 50] = value
    with pytest.raises(ValueError, match=r"sequence 0, at frame 3"):
        tracker(frames, start)


def test_the_manifold_keeps_contours_legal_among_false_edges_where_the_snake_strays():
    manifold = shipped_model().outlines
    frames, outer = silhouettes()
    frames[:, :30, 38:46] = 0  # a bar that touches the upper lip

    def off_the_manifold(tracker):
        found = tracker(frames[None], corners_of(outer[:1]))[0]
        return manifold.distance(normalise(found, corners_of(found)).flatten(1)).mean()

    assert off_the_manifold(PaperTracker(manifold)) < 0.3 * off_the_manifold(Snake())


def test_the_temporal_term_shrinks_second_differences():
    frames, outer = silhouettes()
    noisy = frames[0] + 150 * torch.randn(1, 30, 75, 100)

    def jitter(inertia):
        tracker = PaperTracker(shipped_model().outlines)
        tracker.inertia = inertia
        return tracker(noisy, corners_of(outer[:1])).diff(n=2, dim=1).abs().mean()

    assert jitter(PaperTracker.inertia) < jitter(0)


def test_strayed_lopsided_and_collapsed_snakes_are_culled():
    good = silhouettes()[1][4]
    strayed, lopsided, collapsed = good + 20, good.clone(), good.clone()
    lopsided[2:10, 1] -= 15
    collapsed[:, 1] = good[0, 1]
    kept = well_placed(torch.stack([good, strayed, lopsided, collapsed]), corners_of(good))
    assert kept.tolist() == [True, False, False, False]
