"""Prints the libraries' scores for the pairs of texts, and the stems of the words, that come as JSON on stdin."""

import json
import sys
import warnings

from nltk.stem.porter import PorterStemmer
from nltk.translate.bleu_score import sentence_bleu
from nltk.translate.gleu_score import sentence_gleu
from nltk.translate.meteor_score import single_meteor_score
from rapidfuzz import fuzz, utils
from rouge_score.rouge_scorer import RougeScorer

warnings.simplefilter("ignore")
ROUGE = RougeScorer([f"rouge{order}" for order in "12345L"])


class NoSynonyms:
    def synsets(self, _word):
        return []


def scores(text, reference):
    given, wanted = text.split(), reference.split()
    return {
        "fuzzy_match": fuzz.WRatio(text, reference, processor=utils.default_process) / 100,
        "bleu": sentence_bleu([wanted], given, auto_reweigh=True),
        "gleu": sentence_gleu([wanted], given),
        "meteor": single_meteor_score(wanted, given, wordnet=NoSynonyms()),
        **{f"rouge_{name[-1].lower()}": score.fmeasure for name, score in ROUGE.score(reference, text).items()},
    }


request = json.load(sys.stdin.buffer)
stem = PorterStemmer().stem
json.dump({"scores": [scores(*pair) for pair in request["pairs"]], "stems": [*map(stem, request["words"])]}, sys.stdout)
