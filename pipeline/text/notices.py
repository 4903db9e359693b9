"""The wording that shows a sentence to be a signature, a legal notice or a placeholder.

Counts cannot show it: four requests that end many tickets are repeated just as four publishers' notices are.
"""

import re
from functools import lru_cache

_NOTICES = (
    r"©|^\W*\(c\) \d{4}|copyright\W+(c\W+)?\d{4}|rights reserved|^published by|^\W*disclaimer:",
    r"licen[sc]ed under|creative commons|open access article|is free software|permission is hereby",
    r"without (any )?warrant(y|ies)|project gutenberg|forward-looking statements|(views|opinions) expressed",
    r"(e-?mail|message|communication)\b.{0,80}\b(is|are|be|contains?) (\w+ ){0,2}(confidential|privileged)",
    r"confidentiality notice|intended (recipient|only for|solely for)|\byou\W(\w+ )?received? this (\S+ )?in error",
    r"before printing this|do not reply to this|scanned for viruses|originated from outside",
    r"you (received|are receiving) this|^to unsubscribe|unsubscribe (here|at any)|click here|(follow|like) us on",
    r"(site|we) uses? cookies|\bour (\w+ )?(newsletter|privacy policy|terms of)|(appeared first|first appeared) on",
    r"^(tel|phone|fax|mobile)\W+\d",
    r"rechte vorbehalten|droits réservés|(derechos|direitos) reservados|diritti riservati|rechten voorbehouden",
    r"(mail|courriel|correo|nachricht|mensa[jg]e|messag)\w*\b.{0,80}\b(vertraulich|confidentiel|confiden[cz]ial)",
    r"все права защищены|版权所有|無断転載",
)
_SIGN_OFFS = (
    r"--|(thanks|thank you|best|cheers),",
    r"(\w+ ){0,2}(regards|sincerely|wishes|grü(ß|ss)en?|cordialement|saludos|atentamente|saluti|groet)\W*",
    r"(sent from|get outlook|von meinem|envoyé de|enviado desde) (\w+ ){0,2}(\w*phone|ipad|ios|android|galaxy).{0,20}",
)
_NOTICE, _SIGN_OFF = (re.compile("|".join(patterns), re.IGNORECASE) for patterns in (_NOTICES, _SIGN_OFFS))
_OF_ONESELF = re.compile(r"\b(?:I|[Mm]e|[Mm]y)\b")
_ABSENT = re.compile(r"\[(no|none|empty|deleted|removed|redacted)\b|(not |un)available|omitted|hidden", re.I)


@lru_cache(maxsize=1024)
def is_notice(sentence: str) -> bool:
    return bool(_NOTICE.search(sentence)) and not is_personal(sentence)


def is_sign_off(sentence: str) -> bool:
    """What follows it is a signature."""
    return bool(_SIGN_OFF.fullmatch(sentence.rstrip()))


def is_personal(sentence: str) -> bool:
    """As "I want to unsubscribe" is, and no notice."""
    return bool(_OF_ONESELF.search(sentence)) and not is_sign_off(sentence)


def is_placeholder(sentence: str) -> bool:
    """Such as `[deleted]` and `[No abstract available]`."""
    return sentence[0] == "[" and sentence.rstrip(". \t\r")[-1] == "]" and bool(_ABSENT.search(sentence))
