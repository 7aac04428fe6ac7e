from tests.schedule.checks import assert_becomes, assert_refused


def test_two_loops():
    assert_becomes(
        "tile(i, 2, 4)",
        """
        map i in 0:N
          for j in N - 1:-1:-1
            a[i, j] = b[j, i]
        """,
        """
        map i_tile in 0:N:4
          for j_tile in N - 1:-1:-4
            for i in i_tile:min((i_tile + 4), N)
              for j in j_tile:max((j_tile - 4), (-1)):-1
                a[i, j] = b[j, i]
        """,
    )


def test_private_data_stays_private_to_the_threads():
    assert_becomes(
        "tile(j, 1, 2)",
        """
        map i in 0:N
          for j in 0:N private(s)
            s = a[i, j]
            b[i, j] = s * s
        """,
        """
        map i in 0:N private(s)
          for j_tile in 0:N:2
            for j in j_tile:min((j_tile + 2), N)
              s = a[i, j]
              b[i, j] = s * s
        """,
    )


def test_refuses_a_diagonal_dependence():
    assert_refused(
        "tile(i, 2, 4)",
        "reverse a dependence",
        """
        for i in 1:N
          for j in 0:N - 1
            a[i, j] = a[i - 1, j + 1]
        """,
    )


def test_refuses_a_triangle():
    assert_refused(
        "tile(i, 2, 4)",
        "bounds follow i",
        """
        for i in 0:N
          for j in 0:i
            a[i, j] = 0
        """,
    )


def test_refuses_a_size_of_one():
    assert_refused(
        "tile(i, 1, 1)",
        "at least 2",
        """
        for i in 0:N
          a[i] = 0
        """,
    )
