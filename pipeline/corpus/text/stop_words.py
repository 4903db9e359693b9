"""Stop words by language."""

from topictree.errors import InputError
from topictree.pipeline.corpus.text.words import split_words

# The published English lists also drop words that name topics, such as "computer", "bill", "fire" and "research".
_ENGLISH = """
    about above across after afterwards again against ago ain all almost alone along already also although always am
    amid among amongst an and another any anybody anyhow anyone anything anyway anywhere are aren around as at away
    be became because become becomes becoming been before beforehand behind being below beneath beside besides between
    beyond both but by came can cannot come comes could couldn despite did didn do does doesn doing don done down during
    each eg eight either else elsewhere enough especially et etc even ever every everybody everyone everything
    everywhere except few five for four from further furthermore get gets getting go goes going gone got had hadn has
    hasn have haven having he hence her here hereafter hereby herein hers herself him himself his how however ie if in
    indeed instead into is isn it its itself just least less lest let like ll made make makes many may maybe me
    meanwhile might mine more moreover most mostly much must mustn my myself namely needn neither never nevertheless
    next nine no nobody none nonetheless nor not nothing now nowhere of off often oh ok on once one ones only onto or
    other others otherwise ought our ours ourselves out over own per perhaps please quite rather re really
    respectively said same say saying says seem seemed seems seven several shall shan she should shouldn since six so
    some somebody somehow someone something sometimes somewhat somewhere still such ten than that the their theirs them
    themselves then there thereafter thereby therefore therein thereof these they this those though three through
    throughout thus till to together too toward towards two under unless unlike until unto up upon us use used uses
    using ve very via was wasn we well went were weren what whatever when whenever where whereas whereby wherein
    wherever whether which whichever while whilst who whoever whom whose why will with within without won would wouldn
    yes yet you your yours yourself yourselves
"""


def stop_words_of(language: str) -> set[str]:
    """For a language's English name or two-letter code, spelt as `split_words` spells them."""
    language = language.lower()
    if language in ("en", "english"):
        return set(_ENGLISH.split())
    import stop_words

    try:
        entries = stop_words.get_stop_words({"no": "nb"}.get(language, language))
    except stop_words.StopWordError:
        known = ", ".join(sorted(stop_words.LANGUAGE_MAPPING))
        raise InputError(
            f"corpus.stop_words has no list for {language!r}. Choose from {known}, "
            "or give your own words in corpus.extra_stop_words or corpus.stop_words_file."
        ) from None
    # The words of a listed phrase need not be stop words on their own.
    return {words[0] for words in map(split_words, entries) if len(words) == 1}
