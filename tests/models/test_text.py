import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import veilml
from veilml.importers import load_model
from veilml.schema.tokenizer import Tokenizer
from veilml_core.shape import SparseNumbers

pytestmark = pytest.mark.filterwarnings("ignore::veilml.training.TrainingNote")
MESSAGES = [
    "win the free prize now",
    "see you at the station",
    "free entry call now",
    "the meeting is at noon",
]
LABELS = ["spam", "ham"] * 2


def trained(messages, labels, **options):
    return veilml.train(pd.DataFrame({"text": messages, "y": labels}), "y", text="text", **options)


@pytest.mark.parametrize(
    ("spam", "ham", "message"),
    [
        (
            ["恭喜中奖请点击领取", "免费领取现金大奖"],
            ["明天下午开会", "晚上一起吃饭", "会议改到明天"],
            "点击免费领取大奖",
        ),
        (["पैसा जीतो", "पैसे जीते"], ["खाना खाओ", "पानी पियो", "चाय पियो"], "पैसा जीते"),
        (["รับเงินฟรีทันที", "คลิกรับรางวัลฟรี"], ["พรุ่งนี้ประชุม", "ไปกินข้าวกัน", "เจอกันตอนเย็น"], "รางวัลเงินฟรี"),
    ],
    ids=["Chinese", "Hindi", "Thai"],
)
def test_training_splits_any_script(path, spam, ham, message):
    model = trained(spam + ham, ["spam"] * 2 + ["ham"] * 3)
    assert list(path(model).predict([message, ham[0]])) == ["spam", "ham"]


def test_rare_words_stay_out_of_the_schema_of_a_large_table():
    messages = [*MESSAGES * 50, "call 07700900123", "07700900123 07700900123 07700900123"]
    labels = [*LABELS * 50, "spam", "spam"]
    assert b"07700900123" not in trained(messages, labels).schema.to_json()
    assert b"07700900123" in trained(messages, labels, min_word_rows=1).schema.to_json()
    assert b"07700900123" in trained(messages[-199:], labels[-199:]).schema.to_json()


@pytest.mark.parametrize(
    "steps",
    [
        [CountVectorizer(), MultinomialNB()],
        [CountVectorizer(), FunctionTransformer(np.log1p), MultinomialNB()],
        [TfidfVectorizer(), MultinomialNB()],
        [HashingVectorizer(), LogisticRegression()],
        [HashingVectorizer(alternate_sign=False, norm=None), BernoulliNB()],
    ],
    ids=["counts", "damped", "tf-idf", "hashed", "hashed flags"],
)
def test_a_long_message_gets_its_label_within_the_public_length(steps):
    estimator = make_pipeline(*steps).fit(MESSAGES, LABELS)
    unseen = " ".join(f"w{n}" for n in range(3000))
    messages = [
        "the " * 280 + "free prize " * 90,
        "free " * 100_000,
        "at the " * 50_000 + "win " * 99,
        unseen,
        "",
    ]
    encoded = load_model(estimator).encode()
    assert list(encoded.predict(messages)) == list(estimator.predict(messages))
    numbers, shape = encoded.schema.encode_plain(messages).numbers, encoded.schema.shape
    assert isinstance(numbers, SparseNumbers) and numbers.values.max() < 1 << shape.numbers[0]
    assert np.bincount(numbers.row_of_each_value(), numbers.values**2.0).max() <= shape.max_length**2


def test_the_message_that_most_favours_a_class_does_not_wrap():
    encoded = trained(MESSAGES, LABELS).encode()
    [feature] = trained(MESSAGES, LABELS).features
    for label, leads in (("spam", feature.logs @ [-1, 1]), ("ham", feature.logs @ [1, -1])):
        words = zip(feature.input.vocabulary, leads.clip(min=0), strict=True)
        assert list(encoded.predict(["".join(f"{word} " * int(9000 * lead) for word, lead in words)])) == [
            label
        ]


def test_one_message_may_be_a_bare_string():
    model = trained(MESSAGES, LABELS)
    assert (
        list(model.predict("See you at noon")) == list(model.encode().predict("See you at noon")) == ["ham"]
    )


@settings(max_examples=150)
@given(
    st.text("ab é\t\n\u00a0İ_", max_size=12),
    st.sampled_from(["word", "char", "char_wb"]),
    st.integers(1, 5),
    st.integers(0, 3),
)
def test_terms_are_scikit_learns(message, analyzer, shortest, more):
    theirs = CountVectorizer(analyzer=analyzer, ngram_range=(shortest, shortest + more)).build_analyzer()
    ours = Tokenizer(analyzer=analyzer, min_ngrams=shortest, ngrams=shortest + more)
    assert sorted(ours.split(message)) == sorted(theirs(message))


@pytest.mark.parametrize("vectorizer", [CountVectorizer, TfidfVectorizer])
def test_sms_is_narrow(shared, vectorizer):
    frame = pd.read_csv(shared / "data" / "sms_spam.csv", keep_default_na=False)
    estimator = make_pipeline(vectorizer(), MultinomialNB()).fit(frame["text"], frame.iloc[:, -1])
    encoded = load_model(estimator).encode()
    assert encoded.schema.shape.width <= 37 and encoded.schema.shape.max_length < 1 << 14
    assert encoded.agreement(frame["text"]).disagreements == 0


@pytest.mark.parametrize("lengths", [(30, 31), (20, 40)])
def test_many_classes_of_words_that_are_alike_stay_narrow(lengths):
    random = np.random.default_rng(0)
    words = np.array([f"w{n}" for n in range(5000)])
    messages = [" ".join(random.choice(words, random.integers(*lengths))) for _ in range(1000)]
    encoded = load_model(
        make_pipeline(CountVectorizer(), MultinomialNB()).fit(messages, np.arange(1000) % 20)
    ).encode()
    assert encoded.schema.shape.width <= 40 and encoded.agreement(messages).disagreements == 0
