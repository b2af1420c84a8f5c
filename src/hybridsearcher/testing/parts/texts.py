"""The same text finds the same documents in every language, with every option of a text leg."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random
from typing import Any

import pytest

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.filters import F
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Text
from hybridsearcher.schema import DenseField, Document, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.testing.checks import about, assert_cannot_create, in_each_mode
from hybridsearcher.testing.suite import Kit, Suite
from hybridsearcher.testing.text_reference import TextReference

# For each language, its texts, and what some queries find among them. Some engines allow few text fields in an index.
_LANGUAGES: list[dict[str | None, tuple[list[str], dict[str, list[int]]]]] = [
    {
        None: (
            [
                *("今天仓库盘点完成", "明天下雨", "men's shoes", "Valentine's balloon", "दिल", "दाल", "प्यार", "यार"),
                *("algodón", "report.pdf", "ＡＢＣ ｹﾞｰﾑ", "ケーキ", "ฉันชอบกินข้าวผัด", "서울에서 만나요", "مُحَمَّد ٢٠٢٤"),
            ],
            {"仓库": [0], "库仓": [], "雨": [1], "men's": [2], "MEN’S": [2], "दिल": [4], "प्यार": [6], "algodon": [8]}
            | {"report": [9], "pdf": [9], "abc": [10], "ゲー": [10], "ケー": [11], "ข้าว": [12], "서울": [13]}
            | {"محمد": [14], "2024": [14]},
        ),
        "fr": (
            ["le prix de l'énergie", "le prix de l’énergie", "une énergie", "le vent"],
            {"énergie": [0, 1, 2], "energies": [0, 1, 2]},
        ),
        "it": (["dell'acqua", "del vino"], {"acqua": [0]}),
    },
    {
        "en": (["baker’s", "Running foxes", "runway"], {"baker": [0], "runs": [1]}),
        "es": (["niños", "nidos"], {"nino": [0]}),
        "de": (["Straße", "Häuser"], {"strasse": [0], "haus": [1]}),
    },
    {
        "tr": (["İSTANBUL", "Ankara'da", "kır", "kir"], {"istanbul": [0], "ankara": [1], "KIR": [2]}),
        "sv": (["får", "far", "idé"], {"får": [0], "far": [1], "ide": [2]}),
        "vi": (["má", "ma"], {"má": [0], "ma": [1]}),
    },
]

_SHOP = Schema(
    {
        "brand": TextField(fold_accents=False),
        "title": TextField("en", prefixes=True),
        "body": TextField("en", synonyms=[["sofa", "couch"], ["db", "data base"]]),
        "spot": DenseField(2, "l2"),
    }
)
_PRODUCTS = {
    "a": ("Nike", "running shoes", "light shoes for the road"),
    "b": ("Nike", "rain jacket", "keeps running dry; shoes not included"),
    "c": ("Café", "red sofa", "a red sofa with wooden legs"),
    "d": ("Cafe", "shoes running", "a red couch, and a blue chair"),
    "e": ("Acme", "keyboard", "set retry_limit in the db"),
    "f": ("Acme", "keyboerd", "the limit of one retry in a data base"),
    "g": (None, "", "base data"),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "phrase": {"match": "phrase"},
    "best_field": {"combine": "best"},
    "prefix": {"prefix": True},
    "typos": {"typos": True},
    "operators": {"operators": True},
}

_MIXED = {"title": TextField("en", prefixes=True), "body": TextField(), "note": TextField("ru")}
_SPACED = [
    *("run", "running", "runs", "runner", "shoe", "shoes", "shows", "keyboard", "keyboards", "keybaord", "the", "of"),
    *("café", "CAFE", "naïve", "baker's", "42", "книга", "книгами", "книжный", "ёлка", "λόγος", "λογος", "दिल", "दाल"),
    *("प्यार", "كتاب", "الكتاب", "שלום", "straße", "ｗｉｄｅ", "wide"),
]
_OTHER = [
    *("仓库", "今天仓库", "库", "東京で", "ゲーム", "ｹﾞｰﾑ", "서울에서", "ข้าวผัด", "กินข้าว", "ສະບາຍ", "ភាសា", "မြန်မာ"),
    *("retry_limit", "OPS-4417", "os.path", "🙂"),
]
_BETWEEN = (" ", " ", " ", ", ", "。", "\n", "\u00a0", " (", "\u3000", "! ")


def _shop(kit: Kit, *capabilities: str) -> HybridSearcher:
    if not all(map(kit.has, ("analysis", *capabilities))):
        pytest.skip("The engine refuses this, which another test checks.")
    documents = [
        {"id": key, "brand": brand, "title": title, "body": body, "spot": [place, 0]}
        for place, (key, (brand, title, body)) in enumerate(_PRODUCTS.items())
    ]
    return kit.index("shop", _SHOP, documents)


def _order(docs: HybridSearcher, leg: Text) -> str:
    return "".join(map(str, docs.search(legs=[leg], fields=[]).ids))


def _assert_finds(docs: HybridSearcher, expected: Mapping[str, str], *fields: str, **options: Any) -> None:
    queries = [Query(legs=[Text(text, fields or None, **options)], fields=[]) for text in expected]
    found = ["".join(sorted(map(str, hits.ids))) for hits in docs.search_many(queries)]
    assert dict(zip(expected, found, strict=True)) == expected


def _random_text(chance: Random, words: list[str], most: int) -> str:
    return "".join(word + chance.choice(_BETWEEN) for word in chance.choices(words, k=chance.randint(1, most)))


def _mixed_documents(seed: int) -> list[Document]:
    chance, words = Random(seed), _SPACED + _OTHER
    return [
        {"id": f"m{number}"}
        | {path: _random_text(chance, words, most) for path, most in zip(_MIXED, (4, 40, 8), strict=True)}
        | ({"note": chance.choice([None, "", "?"])} if number % 5 == 0 else {})
        for number in range(60)
    ]


class Texts(Suite):
    @pytest.mark.parametrize("group", range(len(_LANGUAGES)))
    def test_words_are_found_in_every_language(self, kit: Kit, group: int) -> None:
        if not kit.has("analysis"):
            pytest.skip("The engine has its own analysers.")
        cases = {f"in_{code}": (code, *case) for code, case in _LANGUAGES[group].items()}
        schema = Schema({path: TextField(code) for path, (code, _, _) in cases.items()}, id_type=int)
        documents = [
            {"id": at} | {path: texts[at] for path, (_, texts, _) in cases.items() if at < len(texts)}
            for at in range(max(len(texts) for _, texts, _ in cases.values()))
        ]
        docs = kit.index(f"languages {group}", schema, documents)
        for path, (_, _, expected) in cases.items():
            found = docs.search_many([Query(legs=[Text(text, [path])]) for text in expected])
            assert {text: sorted(hits.ids) for text, hits in zip(expected, found, strict=True)} == expected

    def test_options_that_an_engine_lacks_are_refused_by_name(self, kit: Kit) -> None:
        for capability, options in _OPTIONS.items():
            if not kit.has(capability):
                with pytest.raises(UnsupportedError, match=next(iter(options))):
                    kit.docs.search(legs=[Text("amber", **options)])
        if kit.has("analysis"):
            with pytest.raises(InvalidInputError, match="prefixes=True"):
                _shop(kit, "prefix").search(legs=[Text("sof", ["body"], prefix=True)])
        else:
            assert_cannot_create(kit, _SHOP)

    def test_an_index_remembers_how_it_analyses(self, kit: Kit) -> None:
        docs = kit.reopened(_shop(kit))
        assert docs.describe().schema == _SHOP
        tokens = docs.analyze("Baker’s Shoes", field="title")
        assert [(token.term, token.start, token.end) for token in tokens] == [("baker", 0, 7), ("shoe", 8, 13)]
        _assert_finds(docs, {"café": "c", "cafe": "d"}, "brand")
        assert docs.get(["a"], fields=["title"]) == [{"id": "a", "title": "running shoes"}]
        assert docs.get(["a"])[0].keys() == {"id", *_SHOP.fields}, "stored terms are no part of a document"
        if kit.has("upgrade"):
            assert docs.upgrade() is False

    def test_a_whole_identifier_outranks_its_parts(self, kit: Kit) -> None:
        docs = _shop(kit)
        _assert_finds(docs, {"retry": "ef", "limit": "ef"})
        assert _order(docs, Text("retry_limit")) == "ef"

    def test_all_the_words_may_be_in_different_fields(self, kit: Kit) -> None:
        docs, expected = _shop(kit), {"nike shoes": "a", "nike": "ab", "nike sofa": "", "shoe nike shoe run": "a"}
        _assert_finds(docs, expected, "brand", "title", match="all")
        assert docs.search(legs=[Text("nike shoes", match="all")], where=F("id") != "a").ids == ["b"]

    def test_a_phrase_is_in_order_and_in_one_field(self, kit: Kit) -> None:
        expected = {"run shoe": "a", "shoes, running!": "d", "nike running": "", "light for": "", "jacket": "b"}
        _assert_finds(_shop(kit, "phrase"), expected | {"shoes shoes": "", "retry limit": "e"}, match="phrase")

    def test_a_phrase_does_not_cross_the_items_of_a_list(self, kit: Kit) -> None:
        if not all(map(kit.has, ("analysis", "phrase", "text_lists"))):
            pytest.skip("The engine refuses this, which another test checks.")
        docs = kit.empty(Schema({"body": TextField()}))
        docs.upsert([{"id": "a", "body": ["red pear", "jam tart"]}, {"id": "b", "body": ["fig", "", "pear jam"]}])
        _assert_finds(docs, {"pear jam": "b", "jam tart": "a", "fig pear": ""}, match="phrase")
        _assert_finds(docs, {"pear jam": "ab"}, match="all")

    def test_an_unfinished_word_is_found_though_its_stem_is_shorter(self, kit: Kit) -> None:
        docs = _shop(kit, "prefix")
        _assert_finds(docs, {"runni": "ad", "r": "abcd", "runni jacket": "b", "unning": ""}, "title", prefix=True)
        _assert_finds(
            docs, {"nike ru": "a", "nike runs": "a", "ni shoes": ""}, "brand", "title", prefix=True, match="all"
        )
        _assert_finds(docs, {"runni": ""})

    def test_synonyms_find_each_other(self, kit: Kit) -> None:
        docs = _shop(kit)
        _assert_finds(docs, {"sofa": "cd", "couches": "cd", "db": "ef", "data base": "efg", "data": "fg"}, "body")
        _assert_finds(docs, {"couch wooden": "c", "data base set": "e", "db one": "f"}, "body", match="all")
        if kit.has("phrase"):
            _assert_finds(docs, {"red couch": "cd", "in a db": "f", "couch red": ""}, "body", match="phrase")

    def test_operators_require_and_exclude(self, kit: Kit) -> None:
        expected = {'"running shoes"': "a", "shoes -nike": "d", 'shoes -"running shoes"': "bd", "red -couch": ""}
        expected |= {'sofa "rain jacket"': "b", "-nike": "", '"nike': "ab", "rain-nike": "ab", "- nike": "ab"}
        _assert_finds(_shop(kit, "operators"), expected | {'nike ""': "ab", "nike -?": "ab"}, operators=True)

    def test_typos_are_bounded_and_an_exact_match_is_first(self, kit: Kit) -> None:
        docs = _shop(kit, "typos")
        expected = {"runnign": "ad", "jakcet": "b", "jakcte": "", "kyebaord": "e", "rad": "", "soda": "c"}
        _assert_finds(docs, expected, "title", typos=True)
        _assert_finds(docs, {"nkie shoez": "a"}, "brand", "title", typos=True, match="all")
        assert [_order(docs, Text(text, typos=True)) for text in ("keyboard", "keyboerd")] == ["ef", "fe"]

    def test_many_words_in_three_boosted_fields_beside_a_vector(self, kit: Kit) -> None:
        docs = _shop(kit, "boosts")
        text = Text(" ".join([*(f"w{number}" for number in range(349)), "jacket"]), {"brand": 3, "title": 2, "body": 1})
        for hits in (docs.search(legs=[text, Dense([9, 0])], mode=mode) for mode in ("auto", "client")):
            assert hits.ids[:2] == ["b", "g"]

    def test_options_hold_beside_a_vector(self, kit: Kit) -> None:
        leg = Text('"running shoes" red -jacket', operators=True)
        for hits in in_each_mode(kit, _shop(kit, "operators"), Query(legs=[leg, Dense([9, 0])])):
            assert hits.ids[:3] == ["a", "g", "f"]

    def test_no_text_is_an_error(self, kit: Kit) -> None:
        docs, many = (
            _shop(kit),
            " ".join(f"word{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}{n // 676}" for n in range(5000)),
        )
        letters = many.translate(str.maketrans("01234567", "abcdefgh"))
        nothing = ['"', '"" ""', "?! -- *", "\0", "\u0301\u200d", "x" * 100_000, "é" * 50_000, "|", "^^^", many]
        nothing += [letters, letters.replace(" ", " -"), letters.replace(" ", '" "'), "字" * 30_000]
        settings = [{}, {"match": "all"}, *(options for name, options in _OPTIONS.items() if kit.has(name))]
        for options in settings:
            for text in nothing:
                with about((options, text[:40])):
                    assert docs.search(legs=[Text(text, **options)]).ids == []
            if "match" not in options:
                hits = docs.search(legs=[Text(f"jacket {letters}", **options)])
                assert (hits.ids, any("left out" in note for note in hits.plan.notes)) == (["b"], True)

    def test_a_late_or_rewritten_document_ranks_by_its_words(self, kit: Kit) -> None:
        docs = kit.empty(Schema({"body": TextField()}))
        docs.upsert({"id": f"d{n}", "body": f"common {'tenth' if n % 10 == 0 else 'other'} w{n}"} for n in range(3000))
        docs.upsert([late := {"id": "late", "body": "common rare word"}])
        for _ in range(2):
            assert docs.search("tenth rare", limit=1).ids == ["late"]
            docs.upsert([late])

    def test_random_text_against_the_reference(self, kit: Kit) -> None:
        if not kit.has("analysis"):
            pytest.skip("The engine has its own analysers.")
        chance, documents = kit.random, _mixed_documents(self.seed)
        docs, reference = kit.index("mixed", Schema(_MIXED), documents), TextReference(_MIXED, documents)
        for _ in range(40 * self.rounds):
            paths = chance.sample(list(_MIXED), chance.randint(1, 3))
            boosts = {path: chance.choice([1, 2, 0.5]) if kit.has("boosts") else 1 for path in paths}
            options: dict[str, Any] = {"match": chance.choice(["any", "all"])}
            for name, setting in _OPTIONS.items():
                fits = options["match"] != "phrase" or name not in ("prefix", "typos")
                if kit.has(name) and fits and chance.random() < 0.3 and (name != "prefix" or "title" in paths):
                    options |= setting
            words = chance.sample(_SPACED[::2] if "typos" in options else _SPACED + _OTHER, chance.randint(1, 3))
            if options["match"] == "phrase" and len(written := chance.choice(documents)["body"].split(" ")) > 2:
                words = [word for word in written[:2] if any(map(str.isalnum, word))] or words
            if "prefix" in options:
                words[-1] = words[-1][: chance.randint(1, 5)]
            if "typos" in options:  # A word that comes twice earns one bonus.
                words = list({word.casefold()[:2]: word for word in words}.values())
            text = query = " ".join(words)
            operators: dict[str, Any] = {}
            if options.pop("operators", False):
                operators = {"phrases": chance.sample(_SPACED + _OTHER, chance.randint(0, 1))}
                operators["excluded"] = [chance.choice(_SPACED + _OTHER)]
                query = " ".join([*(f'"{one}"' for one in operators["phrases"]), f"-{operators['excluded'][0]}", text])
            leg = Text(query, boosts, operators=bool(operators), **options)
            with about(leg):
                hits = docs.search(legs=[leg], limit=len(documents), fields=[])
                expected = reference.scores(text, boosts, **options, **operators)
                assert sorted(hits.ids) == sorted(expected)
                if kit.has("lucene_scores"):
                    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, rel=1e-5)
