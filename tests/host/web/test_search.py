"""What staff type into the search box, among 200 sites."""

import random

import pytest
from playwright.sync_api import expect

from wirewatch.sites import Site
from wirewatch.web.search import SiteSearch


def site(device, **place):
    return Site(device, 3, 600, 300, -25, **place)


SITES = [
    *(
        site(
            f"ww-{n:04}", line=f"Line {n % 2 + 1}", km=round(n * 0.41 + 0.003, 3), mast=str(n), wire="contact"
        )
        for n in range(199, 0, -1)
        if n not in (30, 121)
    ),
    site(
        "bridge", line="Øresund coast", km=12.3, mast="12/3", tension_length="T7", other={"Asset": "A-99017"}
    ),
    site("cutting", line="京沪线", km=49.48, mast="49-12", wire="messenger"),
    site("yard", km=-0.25),
]


def found(text):
    return [each.device for each in SiteSearch(text).best_first(SITES, lambda each: (each, []))]


@pytest.mark.parametrize(
    ("text", "devices"),
    [
        ("mast 3", ["ww-0003", "bridge"]),
        ("Mast 12/3", ["bridge"]),
        ("line 2 mast 3", ["ww-0003"]),
        ("line 1 mast 3", []),
        ("mast 1000", []),
        *((text, ["bridge"]) for text in ("K12+300", "km 12 + 300", "DK12+300", "12,3", "12.300", "12,3 km")),
        *((text, ["cutting"]) for text in ("km 49.5", "km49.4", "ｋｍ ４９.４８", "京沪", "messenger")),
        *((text, ["bridge"]) for text in ("ØRES", "coast line", "tension length t7", "99017", "ridg")),
        ("Øresund coast · km 12.300 · mast 12/3", ["bridge"]),
        ("km -0.25", ["yard"]),
        ("WW-0012", ["ww-0012"]),
        ("ww12", ["ww-0012"]),
        ("coast K12+900", ["bridge"]),
        ("coast K14+000", []),
    ],
)
def test_a_search_finds_just_what_was_meant(text, devices):
    assert found(text) == devices


def test_a_bare_number_is_first_a_mast_and_is_never_part_of_another_number():
    assert found("3")[0] == "ww-0003"
    assert set(found("3")) == {"ww-0003", "bridge", "ww-0008", "ww-0009"}  # the last two are at km 3


def test_every_site_is_first_for_its_own_name_and_kilometre():
    for each in SITES[::7]:
        assert found(each.device)[0] == found(f"km {each.km}")[0] == each.device


def test_any_text_can_be_searched_for():
    chance = random.Random(1)
    pieces = [*"kK+-.,/ 019²٣\0(\\", "km", "mast ", "line ", "9" * 400]
    for _ in range(300):
        SiteSearch("".join(chance.choices(pieces, k=chance.randint(1, 6)))).best_first(
            SITES[-4:], lambda s: (s, [])
        )
    assert len(found("  ")) == len(SITES)


def test_matches_stand_under_the_box_with_retired_replaced_and_silent_sites(rig, page):
    for name in ("spare-7", "spare-8"):
        rig.depot.sites.replace_device(3, name, by="tests")
    rig.depot.sites.retire(rig.site_id("s1"), by="tests")
    rig.run(1800, silent=["n2"], broken=["s2"])
    box, names = page.get_by_role("searchbox"), page.locator("#matches .name")
    for text, device in [("K10+000", "n1"), ("n3", "spare-8"), ("silent", "n2"), ("mast 2/1", "s1")]:
        box.fill(text)
        expect(names).to_have_text([device])
    expect(page.locator("#matches")).to_contain_text("Retired")
    assert page.locator("#matches").bounding_box()["y"] - box.bounding_box()["y"] < 60
    page.goto("/sites?search=s1")
    expect(names).to_have_text(["s1"])
    page.goto("/alarms?search=km 3,5")
    expect(page.locator("#alarms .name")).to_have_text(["s2"])
