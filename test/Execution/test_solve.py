"""Cholesky factors and triangular solves, with their gradients."""

import numpy as np
import pytest
from gradients import check_tiles
from harness import TYPES, assert_close, compute, random, sized, wide

# A batch, and the matrices' extent.
SIZES = [
    ((), 1),
    ((), 5),
    ((), 16),
    ((3,), 7),
    ((2, 5), 4),
    ((16,), 16),
    ((), 33),
    ((2,), 50),
    ((9,), 2),
]
C128 = "complex<f64>"


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def make_definite(batch, n, name):
    x = wide(random((*batch, n, n + 2), name))
    return (x @ adjoint(x) / n + np.eye(n)).astype(TYPES[name])


def spoil(a, upper):
    """NaN in the triangle that nothing may read."""
    read = np.tri(a.shape[-1], dtype=bool)
    return np.where(read.T if upper else read, a, np.nan).astype(a.dtype)


def solve(t, b, form):
    t = np.triu(t) if "upper" in form else np.tril(t)
    if "unit" in form:
        t = np.where(np.eye(t.shape[-1]), 1, t)
    columns = b if b.ndim == t.ndim else b[..., None]
    return np.linalg.solve(t.mT if "transposed" in form else t, columns).reshape(b.shape)


def check_factor(a, upper, name):
    body = f"%r0 = tile.cholesky {'upper' * upper} %a : !a"
    (actual,) = compute(body, [spoil(a, upper)], [(a.shape, name)])
    assert_close(actual, np.linalg.cholesky(wide(a), upper=upper), 16, 1)
    assert not np.any((np.tril(actual, -1) if upper else np.triu(actual, 1)) != 0)


@pytest.mark.parametrize(("batch", "n"), SIZES)
def test_cholesky(batch, n):
    check_factor(make_definite(batch, n, "f32"), n % 2 == 0, "f32")


@pytest.mark.parametrize("name", ["f16", "bf16", "f64", "complex<f32>", C128])
def test_cholesky_of_each_type(name):
    for n, upper in ((6, False), (sized(70, 35), True)):
        check_factor(make_definite((), n, name), upper, name)


@pytest.mark.parametrize("n", [4, 40])
def test_a_matrix_that_is_not_positive_definite_gives_nan(n):
    a = make_definite((8,), n, "f32")
    a[1, 0, 0], a[2, -1, -1], a[3, 2, 1], a[4], a[5, 1, 1], a[6, 3, 0] = (
        -1,
        0,
        99,
        0,
        np.inf,
        np.nan,
    )
    (actual,) = compute("%r0 = tile.cholesky %a : !a", [a], [(a.shape, "f32")])
    assert np.isnan(actual[1:7]).all()
    assert_close(actual[[0, 7]], np.linalg.cholesky(wide(a[[0, 7]])), 16, 1)


@pytest.mark.parametrize("width", [(), (3,), (20,)], ids=str)
@pytest.mark.parametrize(("number", "size"), list(enumerate(SIZES)), ids=str)
def test_solves(number, size, width):
    batch, n = size
    form = ["lower", "upper", "lower transposed", "upper transposed unit"][
        (number + sum(width)) % 4
    ]
    t, b = make_definite(batch, n, "f32"), random((*batch, n, *width), "f32")
    body = f"%r0 = tile.triangular_solve {form} %a, %b : !a, !b"
    (actual,) = compute(body, [spoil(t, "upper" in form), b], [(b.shape, "f32")])
    expected = solve(wide(t), wide(b), form)
    assert_close(actual, expected, 16, np.abs(expected).max())


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(("batch", "n", "name"), [((), 4, "f64"), ((9,), 3, C128), ((), 35, "f64")])
def test_the_gradient_of_cholesky(batch, n, name, upper):
    body = f"%r0 = tile.cholesky {'upper' * upper} %a : !a"
    check_tiles(body, lambda a: np.linalg.cholesky(a, upper=upper), make_definite(batch, n, name))


@pytest.mark.parametrize("form", ["lower", "upper unit", "lower transposed", "upper transposed"])
@pytest.mark.parametrize(("batch", "width", "name"), [((), (), "f64"), ((2,), (3,), C128)])
def test_the_gradient_of_a_solve(batch, width, name, form):
    body = f"%r0 = tile.triangular_solve {form} %a, %b : !a, !b"
    t, b = make_definite(batch, 4, name), random((*batch, 4, *width), name)
    check_tiles(body, lambda t, b: solve(t, b, form), t, b)
