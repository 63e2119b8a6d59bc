# Each target installs what it needs, into .venv and .tox.
PYTHON ?= python3
TOX := .venv/bin/tox

# The comparisons with XGBoost need Python 3.12 or later, which pyenv may hold without showing it.
PYENV_BINS := $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/*/bin)
export PATH := $(PATH)$(subst bin :,bin:,$(addprefix :,$(PYENV_BINS)))

.PHONY: test quick matrix demo benchmark wheels

# Two at a time, since most leave a core idle. The longest start first, so that none runs alone
# at the end.
TESTED := cpu,dask,gpu,peers,mpi,spark,core,example,lint

test: $(TOX)
	$(TOX) $(if $(ENV),run -e $(ENV),run-parallel --parallel 2 --parallel-no-spinner -e $(TESTED))

# The tests that a change most often breaks.
quick: $(TOX)
	$(TOX) run -e lint,quick

matrix: $(TOX)
	HEDGEROW_KILLS=20 HEDGEROW_HOSTS=1 HEDGEROW_NODE=1 $(TOX) run

demo: $(TOX)
	@$(TOX) run -qq -e demo

benchmark: $(TOX)
	@$(TOX) run -qq -e benchmark$(if $(shell command -v nvidia-smi),-cuda) -- $(ARGS)

# A source archive and a wheel of each package. The CPU's wheel gets kernels for these Pythons.
WHEEL_PYTHONS ?= 3.11 3.12 3.13

wheels: $(TOX)
	PATH="$(CURDIR)/.venv/bin:$$PATH" scripts/build-wheels dist $(WHEEL_PYTHONS)

$(TOX):
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet "tox>=4.30" "tox-uv>=1.28" uv
