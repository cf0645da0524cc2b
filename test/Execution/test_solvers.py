"""examples/solvers, against SciPy."""

import functools
import subprocess
import sys

import harness
import numpy as np
import pytest
import tile_dialect
from harness import ROOT, TYPES, example, random, sized, wide

sparse = pytest.importorskip("scipy.sparse")
linalg = pytest.importorskip("scipy.sparse.linalg")

METHODS = ["cg", "bicgstab", "gmres"]
TOLERANCES = {"f32": 2.5e-5, "f64": 3.7e-11}


@functools.cache
def load(name):
    source = example("solvers/solvers").replace("!real = f32", f"!real = {name}")
    return tile_dialect.compile(source, harness.TARGET, cache=False)


def solve(method, form, matrix, b, name="f64", guess=0, tolerance=0.0, limit=0, jacobi=False):
    """The solution, the iterations and the residual."""
    module = load(name)
    matrix = sparse.csr_array(matrix, dtype=TYPES[name])
    arrays = [matrix.toarray()] if form == "dense" else [matrix.indptr, matrix.indices, matrix.data]
    arrays += [b.astype(TYPES[name]), np.full(len(b), guess, TYPES[name])]
    if harness.TARGET != "cpu":
        arrays = [module.upload(array) for array in arrays]
    results = module[f"{method}_{form}"](
        *arrays, tolerance, limit, jacobi, *[0] * (method == "gmres")
    )
    x = (
        arrays[-1]
        if harness.TARGET == "cpu"
        else arrays[-1].download(np.empty_like(b, TYPES[name]))
    )
    return x, *results


def make_problem(drift):
    """Poisson's equation on a square; with a drift, convection makes it non-symmetric."""
    side = sized(19, 4)
    line = sparse.diags_array([-1.0 - drift, 2 + drift, -1], offsets=[-1, 0, 1], shape=[side] * 2)
    return sparse.kronsum(line, line, format="csr"), random((side**2,), "f64")


@pytest.mark.parametrize("name", TOLERANCES)
@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize(
    ("method", "drift"), [(m, d) for m in METHODS for d in (0, 1.5) if m != "cg" or not d]
)
def test_they_agree_with_scipy(method, drift, form, name):
    matrix, b = make_problem(drift)
    x, iterations, residual = solve(method, form, matrix, b, name)
    assert residual <= TOLERANCES[name]
    assert residual == pytest.approx(
        np.linalg.norm(b - matrix @ x) / np.linalg.norm(b), rel=0.2, abs=4 * harness.epsilon(x)
    )
    exact = linalg.spsolve(matrix, b)
    assert np.linalg.norm(x - exact) <= 200 * TOLERANCES[name] * np.linalg.norm(exact)
    steps = []
    options = {"restart": 30, "callback_type": "pr_norm"} if method == "gmres" else {}
    getattr(linalg, method)(matrix, b, rtol=TOLERANCES[name], callback=steps.append, **options)
    assert iterations == pytest.approx(len(steps), rel=0.25, abs=2)


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("method", METHODS)
def test_jacobi_undoes_a_bad_scaling(method, form):
    matrix, b = make_problem(0)
    scale = sparse.diags_array(10 ** np.linspace(0, 2, len(b)))
    matrix = scale @ matrix @ scale
    x, quick, residual = solve(method, form, matrix, b, jacobi=True, tolerance=1e-8)
    assert residual <= 1e-8
    np.testing.assert_allclose(x, linalg.spsolve(matrix.tocsc(), b), atol=1e-6)
    if harness.TARGET == "cpu":
        assert solve(method, form, matrix, b, tolerance=1e-8, limit=2 * quick)[2] > 1e-8


@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_problems(method, form):
    b = random((40,), "f32")
    for size in (1, 1e-30, 1e30):
        x, iterations, residual = solve(method, form, np.eye(40), b * size, "f32", jacobi=True)
        np.testing.assert_allclose(wide(x), wide(b * size), rtol=1e-6)
        assert iterations == 1 and residual < 1e-6
    x, *results = solve(method, form, 2 * np.eye(40), 0 * b, guess=1)
    assert not x.any() and results == [0, 0]
    assert solve(method, form, np.eye(40), np.ones(40), guess=1)[1:] == (0, 0)
    assert solve(method, form, np.eye(0), np.ones(0))[1:] == (0, 0)
    # Two eigenvalues end the Krylov space after two steps.
    x, iterations, _ = solve(method, form, np.diag(1.0 + np.arange(40) % 2), b)
    np.testing.assert_allclose(x, b / (1.0 + np.arange(40) % 2), rtol=1e-12)
    assert iterations <= 2
    x, iterations, residual = solve(method, form, np.zeros((40, 40)), b, limit=3)
    assert not x.any() and iterations == 3 and residual == pytest.approx(1)
    assert np.isnan(solve(method, form, np.eye(2), np.array([1, np.nan]))[2])


def test_gmres_on_a_matrix_with_no_diagonal():
    x, iterations, _ = solve("gmres", "csr", np.eye(2)[::-1], np.array([1.0, 0]), jacobi=True)
    assert list(x) == [0, 1] and iterations == 2


def test_sizes_that_do_not_fit():
    with pytest.raises(tile_dialect.ProgramError, match="a row and a column for each"):
        solve("cg", "dense", np.eye(3), np.ones(4))


def test_the_script():
    command = [sys.executable, ROOT / "examples/solvers/poisson.py", "--side=3"]
    text = subprocess.check_output([*command, f"--target={harness.TARGET}"], text=True)
    assert [line.split(":")[0] for line in text.splitlines()] == METHODS
