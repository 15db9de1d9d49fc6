import json
import subprocess
import sys

import numpy as np
import pytest

from bandgate.core.errors import BandgateError
from bandgate.learn import arms, pu
from bandgate.learn.contract import TrainingRecord
from bandgate.learn.neural.supervised import SupervisedLearner
from bandgate.study import Arm

PLUG_INS = """
    import numpy as np

    def focal(scores, batch, *, gamma: float = 2, hidden="mine"):
        return scores.mean()

    def needy(scores, batch, *, margin): ...
    def lonely(scores): ...
    def badly_searched(scores, batch, *, gamma=1): ...
    badly_searched.search_space = {"gamma": 3}

    class Column:
        search_space = {"column": [0, 1, 2]}

        def __init__(self, column: int = 0):
            self.column = column

        def fit(self, data, *, seed, out): ...

        def load(self, directory):
            return lambda features: features[:, self.column]

    class Idle: ...
"""


def arm(options=None, **names):
    return Arm.model_validate({**names, "with": options})


def test_importing_arms_loads_no_learning_library():
    heavy = {"torch", "lightgbm", "sklearn"}
    code = f"import sys, bandgate.learn.arms; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", [*arms.LOSSES, "lightgbm", "blend"])
def test_a_built_in_arm_has_distinct_trials_that_build(name):
    built_in = arm(loss=name) if name in arms.LOSSES else arm(learner=name)
    arms.check_arm(name, built_in)
    assert len({json.dumps(each) for each in arms.trials(built_in, 3, seed=0)}) == 3
    assert arms.source_files(built_in) == []


def test_the_first_trial_is_the_defaults():
    learners = [arm(learner=name) for name in ("lightgbm", "blend", "surrogate", *pu.LEARNERS)]
    for each in (arm(loss="cross-entropy"), *learners):
        assert arms.build(each, arms.trials(each, 4, seed=5)[0]) == arms.build(each, {})


@pytest.mark.parametrize("name", arms.LOSSES)
def test_every_neural_arm_tries_the_baselines_settings(name):
    baseline = arms.trials(arm(loss="cross-entropy"), 9, seed=3)
    for shared, own in zip(baseline, arms.trials(arm(loss=name), 9, seed=3), strict=True):
        assert shared.items() <= own.items()


@pytest.mark.parametrize("seed", range(5))
def test_four_trials_try_both_surrogates_and_numerators(seed):
    tried = arms.trials(arm(loss="pauc"), 4, seed)
    assert {each["surrogate"] for each in tried} == {"pairwise", "trapezoid"}
    assert {each["pos_numerator"] for each in tried} == {"live", "pool"}


def test_trials_follow_the_seed_and_leave_fixed_settings_alone():
    fixed = arm({"penalty": 0.7}, loss="pauc")
    assert arms.trials(fixed, 8, 1)[:5] == arms.trials(fixed, 5, 1) != arms.trials(fixed, 5, 2)
    assert {each["penalty"] for each in arms.trials(fixed, 8, 1)} == {0.7}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (arm(loss="pairwise_pauc"), "'pairwise-pauc'"),
        (arm(loss="lightgbm"), r"\{learner: lightgbm\}"),
        (arm({"learning_rat": 1}, loss="pauc"), "'learning_rate'"),
        (arm({"learning_rate": -1}, loss="pauc"), "learning_rate.*-1"),
        (arm({"surrogate": "square"}, loss="pauc"), "'pairwise' or 'trapezoid'"),
        (arm({"leafs": 3}, learner="lightgbm"), "'leaves'"),
        (arm(loss="acme_absent:f"), "'acme_absent'"),
        (arm(loss="acme.py:focal"), "acme.py:focal"),
        (arm(loss="acme:focl"), "'focal'"),
        (arm({"gama": 1}, loss="acme:focal"), "'gamma'"),
        (arm({"gamma": "steep"}, loss="acme:focal"), "gamma.*'steep'"),
        (arm(loss="acme:needy"), "'margin'"),
        (arm(loss="acme:lonely"), "`batch`"),
        (arm(loss="acme:badly_searched"), "search_space"),
        (arm(learner="acme:Idle"), "Idle.*`fit`"),
        (arm(learner="builtins:dict"), "signature"),
        (arm(learner="acme:np"), "acme:np.*module"),
    ],
)
def test_a_bad_arm_is_refused_by_name_with_a_remedy(plug_in, bad, message):
    plug_in(PLUG_INS)
    with pytest.raises(BandgateError, match=f"^arms.mine: .*{message}"):
        arms.check_arm("mine", bad)


def test_a_setting_that_the_loss_names_goes_to_the_loss(plug_in):
    plug_in(PLUG_INS)
    own = arm({"gamma": "1e-3", "hidden": "x", "steps": 20}, loss="acme:focal")
    learner = arms.build(own, arms.trials(own, 1, 0)[0])
    assert learner.loss.keywords == {"gamma": 0.001, "hidden": "x"}
    assert learner == SupervisedLearner(learner.loss, steps=20)


def test_a_users_learner_is_searched_over_its_own_space(plug_in, tmp_path):
    plug_in(PLUG_INS)
    own, row = arm(learner="acme:Column"), np.array([[7, 8, 9]], np.float32)
    scores = [arms.load(own, each, tmp_path)(row).item() for each in arms.trials(own, 3, 0)]
    assert scores[0] == 7
    assert sorted(scores) == [7, 8, 9]


def test_source_files_follow_a_plug_ins_own_imports(plug_in):
    helper = plug_in("import numpy\ndef half(x): return x / 2", name="acme_helper")
    main = plug_in("import json\nfrom acme_helper import half\ndef loss(scores, batch): ...")
    assert arms.source_files(arm(loss="acme:loss")) == [main, helper]


@pytest.mark.parametrize(
    "text",
    [
        "not json",
        "[1]",
        '{"epochs": 3}',
        '{"format": 1, "steps": [1], "curves": {}, "best_step": 2, "problems": []}',
        '{"format": 1, "steps": [1], "curves": {"loss": [1, 2]}, "best_step": 1, "problems": []}',
        '{"format": 1, "steps": [1], "curves": {"loss": [NaN]}, "best_step": 1, "problems": []}',
    ],
)
def test_someone_elses_training_file_is_no_record(tmp_path, text):
    (tmp_path / "training.json").write_text(text)
    assert TrainingRecord.load(tmp_path) is None


@pytest.mark.slow
def test_the_default_arms_are_checked_fitted_and_diagnosed_without_torch(tmp_path):
    code = """
import sys, pathlib, numpy as np
from bandgate.learn import arms, contract, diagnosis
from bandgate.study import Arm
features = np.random.default_rng(0).standard_normal((2000, 3), np.float32)
data = contract.TrainingData(contract.Sample(features, features[:, 0] > 1), None, (0,) * 3, 0.1)
for arm in (Arm(learner="blend"), Arm(loss="hard-negatives")):
    arms.check_arm("a", arm)
    arms.build(arm, {}).fit(data, seed=0, out=pathlib.Path())
diagnosis.diagnose(data.train.labels, features.sum(axis=1), 0.1)
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"
