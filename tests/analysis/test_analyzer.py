import json
import random
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import pytest

from hybridsearcher import DenseField, HybridSearcher, InvalidInputError, Schema, Text, TextField, UnsupportedError
from hybridsearcher.analysis.analyzer import VERSION, analyzer_for, analyzers_for, in_ascii
from hybridsearcher.analysis.compiler import compile_text
from hybridsearcher.analysis.digest import digest
from hybridsearcher.analysis.languages import LANGUAGES
from hybridsearcher.analysis.syntax import ParsedText, parse_operators
from hybridsearcher.drivers import read_stored, stored_schema

GOLDEN = json.loads((Path(__file__).parent / f"terms_{VERSION}.json").read_bytes())
CHANGED = "Indexes hold these terms. Pin the dependency that changed them, or make a new VERSION with an upgrade."
# Every Python knows these characters alike, whichever Unicode version it has.
OLD_CHARACTERS = [
    character
    for character in map(chr, range(0x20000))
    if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Co", "Cs")
]
AWKWARD = "++#aaAIİıß09 '’_-.:/\\|~^=\0\t\n\u00a0\u00ad\u200b\u200d\u0301\u0640"
AWKWARD += "\u115f\u1161\u3164\ufe70\ufdfa\uff9eｶ仓库ก้ำद्ि한🙂½"
FIELDS = [
    TextField(),
    TextField("tr", prefixes=True),
    TextField("fr", fold_accents=False, synonyms=[["a", "0 9", "仓库"]]),
    TextField("ar"),
]


def words(text, *settings, **options):
    return [word.term for word in analyzer_for(TextField(*settings, **options)).words(text)]


def random_texts(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        alphabet = [*AWKWARD, *chance.choices(OLD_CHARACTERS, k=10), chr(chance.randrange(0xE000, sys.maxunicode))]
        yield "".join(chance.choices(alphabet, k=chance.randint(0, 30)))


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["field"].get("language"))
def test_terms_never_change(case):
    assert analyzer_for(TextField(**case["field"])).terms(case["text"]) == case["terms"], CHANGED


def test_every_language_has_golden_terms():
    assert {case["field"].get("language") for case in GOLDEN} == {None, *LANGUAGES}


def test_the_terms_of_single_characters_never_change():
    text = " ".join(f"a{character}" for character in OLD_CHARACTERS)
    assert digest(analyzer_for(TextField()).terms(text)) == "be760d421684956f", CHANGED


def test_the_terms_of_real_text_never_change(datasets):
    terms = [
        analyzer_for(TextField(corpus.parent.name)).terms(json.loads(line)["text"])
        for corpus in sorted((datasets / "xquad").glob("*/corpus.jsonl"))
        for line in corpus.read_bytes().splitlines()
    ]
    assert digest("\n".join(terms)) == "c11d3e78548f9535", CHANGED


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.language)
def test_stored_terms_tokens_and_queries_agree(field):
    analyzer = analyzer_for(field)
    for text in random_texts(field.language or "", 1500):
        stored, tokens = analyzer.terms(text).split(), analyzer.tokens(text)
        in_order = [token.term for token in tokens if token.kind == "word"]
        assert stored[: len(in_order)] == in_order, ascii(text)
        assert Counter(stored) == Counter(token.term for token in tokens), ascii(text)
        assert not {token.term for token in tokens if token.kind != "word"} & {*in_order}, "extras make no phrase"
        assert analyzer.terms(text, typos=False).split() == [term for term in stored if term[0] != "~"]
        plain, strict = (compile_text({"f": analyzer}, ParsedText(text), match) for match in ("any", "all"))
        assert plain.counts == strict.counts, ascii(text)
        assert set(plain.counts.get("f", ())) <= set(stored), "a text finds itself"


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.language)
def test_terms_survive_any_whitespace_tokenizer(field):
    long = ["x" * 100_000, "é" * 300 + "_" + "𐐀" * 300, "ก" + "้" * 50_000 + "ก" + "้" * 500, "\ufdfa" * 200]
    for text in [*random_texts(1, 1000), *long]:
        terms = analyzer_for(field).terms(text)
        assert " ".join(terms.split()) == terms
        assert not set(map(unicodedata.category, terms.replace(" ", ""))) & {"Cc", "Cf", "Zs", "Zl", "Zp"}
        assert max(map(len, terms.encode().split(b" "))) <= 255
        spelt = in_ascii(terms).split()
        assert all(term.isascii() and term.isalnum() and term == term.lower() for term in spelt)
        assert len(set(zip(terms.split(), spelt, strict=True))) == len(set(spelt)) == len(set(terms.split()))


def test_signs_that_end_a_name_are_part_of_it():
    assert words("C, C++ or C#; a+b page#top 1++") == ["c", "c", "++", "or", "c", "#", "a", "b", "page", "top", "1"]


def test_long_words_stay_apart():
    assert len(set(words(f"{'x' * 200}a {'x' * 200}b"))) == 2


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        (None, "école 한국 が", unicodedata.normalize("NFD", "ÉCOLE 한국 が")),
        (None, "hyphen", "hy\u00adphen"),
        ("pt", "informação", "informacoes"),
        ("fr", "créée activité", "creees activites"),
        ("ro", "şi", "și"),
        ("ru", "ёлка", "елки"),
    ],
)
def test_spellings_of_one_word_have_one_term(language, one, other):
    assert words(one, language) == words(other, language)


def test_accents_are_folded_as_asked():
    assert [words("má", "vi", fold_accents=fold) for fold in (None, True, False)] == [["má"], ["ma"], ["má"]]
    assert [words("má", fold_accents=fold) for fold in (None, True, False)] == [["ma"], ["ma"], ["má"]]
    assert words("दिल が กิ", fold_accents=True) == ["दिल", "が", "กิ"]


@pytest.mark.parametrize(
    ("text", "rest", "phrases", "excluded"),
    [
        ('a "b c" -d -"e f" g', "a g", ("b c",), ("d", "e f")),
        ("“b c” well-known - --x", "well-known - --x", ("b c",), ()),
        ('5" nail -rusty', '5" nail', (), ("rusty",)),
    ],
)
def test_operators(text, rest, phrases, excluded):
    parsed = parse_operators(text)
    assert (parsed.words.split(), parsed.phrases, parsed.excluded) == (rest.split(), phrases, excluded)


def test_an_index_of_a_newer_analyser_is_refused():
    schema = Schema({"body": TextField("en"), "note": TextField()})
    stored = stored_schema(schema, ["body"])
    assert read_stored(stored).analyzers == {"body": analyzer_for(TextField("en"))}
    with pytest.raises(UnsupportedError, match=r"analyser 99.*Upgrade"):
        read_stored(stored.replace(f'"version":{VERSION}', '"version":99'))


def test_a_setting_that_the_engines_analyser_would_ignore_is_refused():
    with pytest.raises(UnsupportedError, match=r"'body'.*prefixes"):
        analyzers_for(Schema({"body": TextField(prefixes=True)}), ["body"])


@pytest.mark.parametrize(
    "synonyms", ["sofa", ["sofa", "couch"], [["sofa"]], [["a", 1]], [["a", "?!"]], [["a", "b" * 201]], [["a"] * 33]]
)
def test_bad_synonyms_are_refused(synonyms):
    with pytest.raises(InvalidInputError, match="synonym"):
        analyzer_for(TextField(synonyms=synonyms))


@pytest.mark.parametrize(
    ("text", "options", "found"),
    [
        ("How to fix a TYRE?", {}, ["tyre"]),
        ("vitamin a", {}, ["a", "c"]),
        ("a", {}, ["a", "canal"]),
        ("a is_null", {}, []),
        ("a the", {"prefix": True}, ["theory"]),
        ("a tyer", {"typos": True}, ["tyre"]),
        ("bill of sale", {}, ["receipt"]),
        ("a tyre -flat", {"operators": True}, []),
        ("a tyre", {"match": "all"}, []),
        ("a one two three four five", {}, ["a", "canal"]),
    ],
)
def test_stop_words_score_but_find_nothing_by_themselves(text, options, found):
    docs = HybridSearcher("memory://")
    docs.create(Schema({"t": TextField("en", prefixes=True, synonyms=[["bill of sale", "receipt"]])}))
    texts = {"c": "vitamin c", "a": "vitamin a", "canal": "a year of boats and locks", "tyre": "flat tyre"}
    docs.upsert({"id": key, "t": text} for key, text in (texts | {"theory": "theory", "receipt": "receipt"}).items())
    assert docs.search(legs=[Text(text, **options)]).ids == found


def test_a_shared_stop_word_does_not_outrank_the_nearest_vector():
    docs = HybridSearcher("memory://")
    docs.create(Schema({"body": TextField("en"), "v": DenseField(2)}))
    docs.upsert(
        [{"id": "canal", "body": "A year afloat", "v": [0, 1]}, {"id": "bike", "body": "Punctures", "v": [1, 0]}]
    )
    assert docs.search("fix a flat tyre", vector=[1, 0]).ids == ["bike", "canal"]


@pytest.mark.parametrize("field", [TextField(), TextField("ru"), TextField("tr"), TextField("el", fold_accents=False)])
def test_spelling_letter_by_letter_gives_the_words_own_terms(field):
    analyzer, chance = analyzer_for(field), random.Random(0)
    letters = [letter for letter in map(chr, range(0x2000)) if letter.isalpha()] + [*"ﬁｶＡ仓ẞ."]
    for _ in range(3_000):
        start = chance.randrange(len(letters))
        text = "".join(chance.choices(letters[start : start + 60], k=chance.randint(1, 5)))
        assert sorted(analyzer.terms(text).split()) == sorted(token.term for token in analyzer.tokens(text))
