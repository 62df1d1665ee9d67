"""The benchmark of derived columns runs, and so finds its values equal to Polars's. Its figures mean nothing here."""

from benches import derived


def test_the_benchmark_runs(capsys):
    derived.main(scale=0.001, rounds=1)
    assert len(derived.DERIVE) == 20
    assert capsys.readouterr().out.count("x Polars's time") == 2
