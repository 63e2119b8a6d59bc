"""Which of an `Objective` instance's attributes a model file keeps."""

import math

import numpy as np
import pytest

from hedgerow import _registry
from hedgerow._model.objective_settings import declares_settings, settings_of
from hedgerow.interfaces import Objective, ParameterError
from hedgerow.toolkit.models import default_parameters


class Holder(Objective):
    name, tasks, default_metric = "holder", ("regression",), "rmse"

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def gradients(self, ops, labels, margins):
        raise NotImplementedError


def test_only_what_the_factory_would_not_restore_is_kept():
    same = {"cap": math.inf, "transform": np.sqrt}
    ours = Holder(**same, levels=np.arange(2), width=np.float64(2))
    assert settings_of(ours, Holder(**same, levels=np.arange(2), width=1.0)) == {"width": 2.0}


def test_an_object_is_refused_unless_the_class_declares_its_settings():
    class Declaring(Holder):
        def own_parameters(self):
            return {}

    with pytest.raises(ParameterError, match=r"'helper'.*own_parameters"):
        settings_of(Holder(helper=object()), Holder(helper=object()))
    assert declares_settings(Declaring())
    assert not declares_settings(Holder())


def test_each_built_in_objective_is_restored_by_its_factory():
    parameters = default_parameters("BoostingRegressor") | {"quantile_alpha": [0.1, 0.9]}
    for name in _registry.names("objective"):
        first, second = (_registry.create("objective", name, parameters) for _ in range(2))
        assert settings_of(first, second) is None
