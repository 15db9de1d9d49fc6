from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from bandgate.core.errors import BandgateError
from bandgate.learn.checkpoints import Checkpoints
from bandgate.learn.contract import Sample, TrainingData
from bandgate.learn.neural import objectives
from bandgate.learn.neural.network import Network
from bandgate.learn.neural.objectives import Batch
from bandgate.learn.neural.sampler import HardNegativeMiner, Sampler, Stratum
from bandgate.learn.neural.trainable import Trainable
from bandgate.learn.neural.training import Optimiser
from bandgate.learn.preprocessing import Levels, Numbers, subsample
from bandgate.metrics import coverage


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def network_for(features, categories, rng, hidden=(8,)):
    inputs = Numbers.fit(features, categories), Levels.fit(features, categories)
    return Trainable.initial(*inputs, hidden, rng, torch.device("cpu"))


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_heavy_tails_become_standard_in_the_same_order_at_any_scale(rng, scale):
    column = (np.sort(rng.lognormal(0, 3, 5000)) * scale).astype(np.float32)[:, None]
    tamed = Numbers.fit(column, (0,))(column)[:, 0]
    assert (np.diff(tamed) >= 0).all()
    assert (tamed.mean(), tamed.std()) == pytest.approx((0, 1), abs=0.05)
    assert np.abs(tamed).max() <= 6


def test_levels_have_the_value_and_gradient_of_a_one_hot_product(rng):
    features = np.c_[rng.integers(300, size=50), rng.integers(3, size=50)].astype(np.float32)
    features[0] = np.nan
    network = network_for(features, (300, 3), rng, hidden=())
    network.flat.copy_(torch.from_numpy(rng.normal(size=len(network.flat))))
    rows, (table, _, bias) = network.prepare(features), network.parameters
    assert rows.levels[0].tolist() == [300, 304]
    one_hot = torch.nn.functional.one_hot(rows.levels.long(), len(table)).sum(1).float()
    ours, oracle = network.forward(rows.numbers, rows.levels), (one_hot @ table + bias)[:, 0]
    torch.testing.assert_close(ours, oracle)
    torch.testing.assert_close(
        *(torch.autograd.grad(s.square().sum(), table) for s in (ours, oracle))
    )


def test_without_a_penalty_the_optimiser_is_adam(rng):
    network = network_for(rng.standard_normal((50, 3), np.float32), (0, 0, 0), rng)
    ours = Optimiser(network, torch.empty(0), rate=0.01, penalty=0, positives=1)
    copies = [each.detach().clone() for each in network.parameters]
    oracle = torch.optim.Adam(copies, lr=0.01, betas=(0.9, 0.99))
    for _ in range(5):
        for copy in copies:
            copy.grad = torch.tensor(rng.standard_normal(copy.shape, np.float32))
        oracle.step()
        ours.step([copy.grad for copy in copies], progress=0.4)
    torch.testing.assert_close([each.detach() for each in network.parameters], copies)


def test_a_damaged_or_newer_network_is_refused(tmp_path):
    np.savez(tmp_path / "network.npz", format=99)
    with pytest.raises(BandgateError, match="99"):
        Network.load(tmp_path)
    (tmp_path / "network.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(BandgateError, match=r"network\.npz"):
        Network.load(tmp_path)


def test_a_stratum_is_drawn_in_proportion_to_weight(rng):
    stratum = Stratum(np.array([0, 2, 3]), np.array([1.0, 50, 3, 6]))
    drawn = np.concatenate([stratum.draw(7, rng) for _ in range(1000)])
    assert np.bincount(drawn) / 7000 == pytest.approx([0.1, 0, 0.3, 0.6], abs=0.01)


def test_subsampling_keeps_each_classs_total_weight(shifted, rng):
    rows = shifted(20_000, 0)
    thin = subsample(replace(rows, weights=np.full(20_000, 2.0)), 100, 1000, rng)
    assert np.bincount(thin.labels).tolist() == [1000, 100]
    assert np.bincount(thin.labels, thin.weights) == pytest.approx(2 * np.bincount(rows.labels))


def ramp(rng, weights=None):
    """A thousand negatives, one positive, and a linear network that scores them in order."""
    pool = Sample(np.arange(1001, dtype=np.float32)[:, None], np.arange(1001) == 1000, weights)
    network = network_for(pool.features, (0,), rng, hidden=())
    network.flat.fill_(1)
    return network, HardNegativeMiner(Sampler(pool, network, noise=0, rng=rng), beta=0.05)


def test_the_top_negatives_honour_sampling_weights(rng):
    _, top = ramp(rng, weights=np.where(np.arange(1001) < 500, 3.0, 1.0))
    assert set(top.draw(1000)) == set(range(800, 1000))


def test_the_top_negatives_are_found_anew_only_when_others_pass_them(rng):
    network, top = ramp(rng)
    top.draw(1)
    network.flat.fill_(-1)
    assert min(top.draw(50).min() for _ in range(20)) >= 900
    top.cache_misses(np.arange(1000), in_band=np.arange(1000) < 50)
    assert top.draw(50).max() < 100


def test_negatives_that_pass_a_stale_cache_join_the_band_at_once(rng):
    features = np.arange(5000, dtype=np.float32)[:, None]
    pool = Sample(features, np.arange(5000) % 2 == 0)
    network = network_for(features, (0,), rng, hidden=())
    miner = HardNegativeMiner(Sampler(pool, network, noise=0, rng=rng), beta=0.05)
    network.flat.fill_(1)
    miner.scores()
    network.flat.fill_(-1)
    band = miner.scores()[2]
    true_edge = np.quantile(network.scan(network.prepare(features[1::2])), 0.95)
    assert band[-1].item() == pytest.approx(true_edge, abs=0.1)


def test_luck_seldom_beats_the_last_checkpoint_but_a_real_lead_does(shifted, rng):
    rows = shifted(2000, 0, prevalence=0.015)

    def kept(noises):
        checkpoints = Checkpoints(TrainingData(rows, replace(rows), (0,) * 4, 0.02), rng)
        for step, noise in enumerate(noises):
            checkpoints.observe(step, rows.features[:, 0] + rng.normal(0, noise, 2000))
        return checkpoints.kept()

    assert np.mean([kept([0.3] * 5) == 4 for _ in range(60)]) > 0.4  # The highest would give 0.2.
    assert kept([3, 0.1, 3, 3]) == 1


@pytest.fixture
def whole_table(shifted):
    """A step that holds every row of a table, with a width that makes each sigmoid a step."""
    rows = shifted(4000, 0)
    scores, positive = torch.tensor(rows.features[:, 0]).double(), torch.tensor(rows.labels)
    return scores, Batch(
        positive=positive,
        band=scores[~positive].topk(200).values,
        queued=torch.full((int(positive.sum()),), -99.0).double(),
        width=1e-7,
        beta=200 / int((~positive).sum()),
        budget=0.03,
        prevalence=rows.labels.mean(),
        progress=0.5,
    )


def test_sharp_losses_are_the_metrics_that_they_stand_for(whole_table):
    scores, batch = whole_table
    wins = (scores[batch.positive, None] > batch.band).double()
    for loss, metric in [
        (objectives.smooth_ap(scores, batch), average_precision_score(batch.positive, scores)),
        (objectives.recall_at_quantile(scores, batch), coverage(batch.positive, scores, 0.03)),
        (objectives.pauc(scores, batch), wins.mean()),
        (objectives.pauc(scores, batch, skip=0.5), wins[:, 100:].mean()),
        (objectives.pauc(scores, batch, pos_numerator="pool"), wins.mean() / 2),
        (objectives.pauc(scores, batch, surrogate="trapezoid"), wins[:, [0, -1]].mean()),
    ]:
        assert 1 - loss.item() == pytest.approx(float(metric), abs=0.01)
