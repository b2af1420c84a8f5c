"""A sample catalogue of outdoor gear. Its brands and products are made up, and it is the same on every run."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

BRANDS = ["Alder & Ash", "Brightfell", "Corrie", "Driftline", "Fernway", "Northmoor", "Tarn Works"]
COLOURS = ["Black", "Blue", "Green", "Orange", "Red", "Sand", "Yellow"]
LINES = ["Summit", "Ridge", "Valley", "Coast", "Nomad", "Glacier", "Meadow", "Canyon", "Aurora", "Harbour", "Scout"]
FEATURES = {
    "Lightweight": "It is light enough to forget on long days.",
    "Packable": "It packs down small for travel.",
    "Recycled": "Made mostly from recycled materials.",
    "Repairable": "Spare parts and repairs are free for ten years.",
}
# By category: the kind of product, its usual price, and what it does.
KINDS = {
    "Clothing": [
        ("rain jacket", 140, "A waterproof shell with taped seams and a hood that stays up in a storm."),
        ("down jacket", 210, "Lofty insulation that keeps you warm on freezing mornings."),
        ("fleece pullover", 65, "A soft, breathable middle layer for cool evenings."),
        ("hiking trousers", 80, "Stretchy and quick to dry, with zipped pockets for a map."),
        ("rain poncho", 30, "A waterproof cape that covers both you and your pack in a downpour."),
        ("merino base layer", 60, "Fine wool that stays warm when damp and fresh for days."),
    ],
    "Footwear": [
        ("hiking boots", 170, "Waterproof leather and a stiff sole for rocky trails in the rain."),
        ("trail running shoes", 120, "Deep lugs grip mud and wet roots when you run downhill."),
        ("river sandals", 55, "They drain at once and hold fast on slippery stones."),
        ("winter boots", 150, "Insulated and waterproof for deep snow and icy paths."),
        ("wool socks", 16, "Cushioned heels and flat seams keep blisters away."),
    ],
    "Tents": [
        ("backpacking tent", 320, "Sleeps two, pitches in minutes and sheds heavy rain."),
        ("family tent", 480, "Standing room for five, with a porch for muddy boots."),
        ("tarp shelter", 75, "A waterproof roof against rain and sun that pitches on trekking poles."),
        ("bivvy bag", 110, "A waterproof cover for one sleeper under the stars."),
    ],
    "Sleeping": [
        ("down sleeping bag", 260, "Warm on winter nights, with a snug hood and a draught collar."),
        ("summer sleeping bag", 85, "Roomy and airy, and it unzips into a blanket."),
        ("sleeping mat", 95, "An inflatable pad that keeps the cold ground away."),
        ("camping hammock", 60, "Hangs between two trees, with a net against mosquitoes."),
    ],
    "Packs": [
        ("daypack", 70, "A small backpack for lunch, water and a spare layer, with a rain cover."),
        ("trekking backpack", 190, "Carries a week of food in comfort on a padded hip belt."),
        ("dry bag", 22, "A waterproof roll-top sack for kayaks and river crossings."),
        ("running vest", 90, "Holds two flasks and a phone without bouncing."),
    ],
    "Cooking": [
        ("gas stove", 50, "Boils a litre in three minutes, even in the wind."),
        ("titanium pot", 45, "Cooks dinner for two and nests around a gas canister."),
        ("vacuum flask", 28, "Keeps coffee hot from dawn until dusk."),
        ("water filter", 42, "Makes streams and lakes safe to drink."),
        ("coffee press", 32, "Brews two strong cups at camp."),
    ],
    "Lighting": [
        ("head torch", 40, "A rechargeable, waterproof lamp that lights the trail in the dark."),
        ("camping lantern", 35, "A warm glow for reading in the tent, and it charges a phone."),
        ("solar charger", 70, "Folding panels that top up batteries far from a socket."),
    ],
}


def products() -> Iterator[dict[str, Any]]:
    random = Random(0)
    kinds = [(category, *kind) for category, kinds in KINDS.items() for kind in kinds]
    for number, (category, kind, price, purpose) in enumerate(kinds):
        for variant, line in enumerate(random.sample(LINES, 10)):
            features = sorted(random.sample(sorted(FEATURES), random.randint(0, 2)))
            yield {
                "id": 100 * number + variant,
                "title": f"{line} {kind}",
                "description": " ".join([purpose, *(FEATURES[name] for name in features)]),
                "kind": kind,
                "category": category,
                "brand": random.choice(BRANDS),
                "colour": random.choice(COLOURS),
                "features": features,
                "price": round(price * random.uniform(0.65, 1.5)) - 0.01,
                "rating": round(random.triangular(3, 5, 4.6), 1),
                "added": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=random.randrange(700)),
            }
