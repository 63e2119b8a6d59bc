import hedgerow as hr
from support import model_bytes

FEATURES = ["smooth", "gappy", "zeros", "steps", "few", "some", "many"]
OTHERS = ["y", "z", "grade", "w", "id"]


def scan(source, target="y", **keywords):
    """With all of `OTHERS` dropped that have no role."""
    named = [target, *(keywords.get(role) for role in ("weight", "base_margin", "qid"))]
    used = {name for own in named for name in (own if isinstance(own, list) else [own])}
    return hr.Dataset.scan(source, target, drop=[n for n in OTHERS if n not in used], **keywords)


def fitted(*data, kind=hr.BoostingRegressor, **keywords):
    return model_bytes(kind(n_estimators=3, max_depth=4).fit(*data, **keywords))
