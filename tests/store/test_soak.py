"""benchmarks/soak.py, at a small size."""

from benchmarks import soak


def test_kills_and_an_outage_lose_and_double_nothing(request, shared_url, tmp_path):
    url, environment = shared_url, {}
    if url.startswith("sqlite"):
        url = (server := soak.Disk(tmp_path)).url
    elif url.startswith("s3"):
        environment = soak.s3_environment(server := request.getfixturevalue("s3"))
    else:
        server = request.getfixturevalue("postgres")
    sizes = {"jobs": 5, "runs": 12, "processes": 3, "kills": 4, "outages": 1}
    counts, faults = soak.soak(url, server, tmp_path, **sizes, environment=environment)
    assert (faults, counts["runs"]) == ([], 60)
    assert counts["kills"]
