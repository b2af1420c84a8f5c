import random

import pytest

from hybridsearcher.drivers.embedded.words import number_words


@pytest.mark.parametrize("seed", range(30))
def test_words_are_numbered_as_a_plain_split_would(seed):
    draw = random.Random(seed)
    # Words that agree up to each of the lengths at which the keys end.
    stems = ["a" * length for length in (0, 1, 7, 8, 9, 15, 16, 17, 40)]
    vocabulary = [stem + end for stem in stems for end in ("a", "b", "é", "語")] + [f"w{n}" for n in range(seed**2)]
    texts = [
        "".join(word + " " * draw.randint(0, 2) for word in draw.choices([*vocabulary, " "], k=count)).encode()
        for count in draw.choices([0, 1, 5, 200], k=1 + seed)
    ]
    known = {}
    numbers, sizes = number_words(texts, lambda word: known.setdefault(word, len(known)))
    assert sizes.tolist() == [len(text.split()) for text in texts]
    assert numbers.tolist() == [known[word] for text in texts for word in text.split()]
