import pytest

import likely
from likely.data.table import as_table


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [
        ("tables/ai4i2020.csv", 10_000, 14),
        ("tables/datatest.txt", 2665, 8),  # its rows are numbered from 140, and keep that
        ("tables/datatraining.txt", 8143, 7),
        ("tables/ec2_request_latency_system_failure.csv", 4032, 2),
        ("tables/machine_temperature_system_failure.csv", 22_695, 2),
        ("tables/nyc_taxi.csv", 10_320, 2),
        ("tables/water-treatment.data", 527, 39),
        ("ratings/anime/anime_info.dat", 7390, 7),
        ("ratings/anime/anime_ratings.dat", 419_943, 3),
        ("ratings/book-crossing/book_history.dat", 272_678, 3),
        ("ratings/book-crossing/book_ratings.dat", 62_656, 3),
        ("ratings/filmtrust", 35_497, 3),
        ("ratings/lastfm/artists.dat", 17_632, 4),
        ("ratings/lastfm/user_artists.dat", 92_834, 3),
        ("ratings/ml-latest-small/movies.csv", 9742, 3),
        ("ratings/ml-latest-small/ratings.csv", 100_836, 4),
        ("ratings/movietweetings/movies.dat", 10_506, 3),
        ("ratings/movietweetings/ratings.dat", 100_000, 4),
    ],
)
def test_public_data_loads_as_it_is(name, rows, columns, shared):
    assert as_table(shared / "data" / name).typed().shape == (rows, columns)


def test_public_data_with_stray_tabs_is_refused_at_the_line(shared):
    with pytest.raises(likely.LikelyError, match=r"line \d+ has more cells"):
        as_table(shared / "data/ratings/book-crossing/items_info.dat")
