from tests.schedule.checks import assert_becomes, assert_refused

SLICE = "for i in 0:N\n  for j in 0:N - i\n    a[i, i + j] = x[i + j]"


def test_a_column_that_counts_from_the_row_gets_its_own_numbers():
    assert_becomes("shift(j, i, 1)", SLICE, "for i in 0:N\n  for j in i:N\n    a[i, j] = x[j]")


def test_the_other_loop_has_to_be_around_it():
    assert_refused("shift(i, j, 1)", "no loop around", SLICE)
