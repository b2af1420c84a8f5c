"""The words that add to a document's score, but that are too common to find it by themselves.

BM25 gives them little weight, but fusion by rank cannot see that: a document that shares only "a" with the query would
outrank the best hit of the dense leg. The lists were written by a language model for this project. They hold articles,
prepositions, conjunctions, pronouns, auxiliaries and question words, and leave out negations. Documents keep every
word, so a list can change without a new version of the terms.
"""

from __future__ import annotations

from functools import cache

MAX_WORDS = 4
"""Besides the stop words. A longer query mostly fills its leg with real matches, and the condition would only cost."""

_LISTS = {
    "ar": "في من على إلى الى عن مع و أو او ثم أن ان إن ما ماذا متى أين اين كيف كم لماذا هل أي هو هي هم هذا هذه ذلك تلك "
    "الذي التي الذين كان كانت قد",
    "ca": "a al als amb com de del dels el els en és i la les o on per perquè quan que què qui quin quina un una",
    "cs": "a ale co do jak jako je jsem jsou k kde kdo kdy která které který na nebo o od po pro proč s se si to u v "
    "ve z za ze že",
    "da": "af at de den der det du eller en er et for fra har hvad hvem hvilken hvor hvordan hvorfor hvornår i jeg kan "
    "med og om på som til var",
    "de": "als am an auf aus bei bin bis das dass dem den der des die du durch ein eine einem einen einer eines er es "
    "für hat haben ich im in ist kann man mein meine mit nach oder sich sie sind um und vom von wann war waren warum "
    "was welche welchem welchen welcher welches wer werden wie wir wird wo wurde wurden zu zum zur",
    "el": "από για είναι ένα ένας η ή ήταν θα και με μια να ο οι ότι ποια ποιο ποιος πότε που πού πώς σε στα στη στην "
    "στο στον τα τη την της τι το τον του τους των",
    "en": "a about am an and any are as at be been but by can could did do does for from had has have how i if in into "
    "is it its me my of on or our should so some than that the their them then there these they this those to was we "
    "were what when where which who whom whose why will with would you your",
    "es": "a al como cómo con cuál cuáles cuando cuándo de del donde dónde el en era es esta este fue ha la las lo los "
    "me mi o para por que qué quién se son su sus un una unas unos y",
    "fi": "että ja joka kanssa kuin kuinka kuka miksi mikä milloin minä missä miten mitä oli olla on ovat se tai tämä",
    "fr": "à a au aux avec ce ces cette combien comment dans de des du elle en est et était il ils je la le les ma mes "
    "mon on ont ou où par pour pourquoi quand que quel quelle quelles quels qui quoi sa se ses sont sur un une",
    "hi": "और एक कब कहाँ का कि किस किसने की के कैसे को कौन क्या क्यों था थी थे ने पर में यह या लिए वह से है हैं",
    "hu": "a az egy és ez hogy hogyan hol is ki melyik mi miért mikor vagy van volt",
    "id": "adalah apa atau bagaimana dalam dan dari dengan di ini itu kapan ke mana mengapa oleh pada saya siapa untuk "
    "yang",
    "it": "a ai al alla che chi come con cosa da dal dei del della delle di dove e è era gli ha i il in la le lo mi "
    "nel nella o per perché qual quale quali quando si sono su sul un una uno",
    "nl": "aan als bij dat de die dit een en er heeft het hoe ik in is je kan met mijn naar of om op te uit van voor "
    "waar waarom wanneer was wat welke wie zijn",
    "no": "at av de den det du eller en er et for fra har hva hvem hvilken hvor hvordan hvorfor i jeg kan med når og "
    "om på som til var å",
    "pl": "a co czy dla dlaczego do gdzie i jak jaki jest kiedy kto który lub na o od po się są to w z za że",
    "pt": "a à ao aos as com como da das de do dos e é em eu foi na nas no nos o onde os ou para por qual quais quando "
    "que quem são se um uma",
    "ro": "a al ale au care când ce cine cu cum de din este fost în la o pe pentru sau să se sunt și un unde",
    "ru": "а был была были было в во где для и из или к как какая какие какой кто когда ли на о об от по почему при с "
    "со у что это я",
    "sv": "att av de den det du eller en ett från för har hur i jag kan med när och om på som till vad var varför vem "
    "vilken är",
    "tr": "bir bu da de hangi için ile kim mi mı mu mü nasıl ne neden nedir nerede şu ve veya",
}
_PUNCTUATION = "\"'()[]¿?¡!.,;:«»“”„،؟।"


@cache
def _stop_words(language: str | None) -> frozenset[str]:
    return frozenset(_LISTS.get(language or "", "").split())


def without_stop_words(language: str | None, text: str, *, keep_last: bool) -> str:
    """The text itself, if it has no stop words, no others or too many others."""
    if not (words := _stop_words(language)):
        return text
    pieces = text.split()
    last = [pieces.pop()] if keep_last and pieces else []
    kept = [piece for piece in pieces if piece.lower().strip(_PUNCTUATION) not in words]
    if len(kept) == len(pieces) or len(kept := kept + last) > MAX_WORDS or not any(map(str.isalnum, "".join(kept))):
        return text
    return " ".join(kept)
