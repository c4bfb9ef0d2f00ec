"""Seeded random tables, and random pipelines of every supported part to fit to them."""

import numpy as np
import pandas as pd
from sklearn import feature_selection as selection
from sklearn import linear_model, naive_bayes
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.svm import LinearSVC

TRAINING_ROWS, FRESH_ROWS = 240, 1000
NUMBERS, POSITIVE, CATEGORIES = ["balance", "ratio", "visits", "flag"], ["income", "dose"], ["ward", "grade"]
WORDS = np.array(
    [a + b for a in ("ba", "ké", "Lo", "mu", "ni", "the") for b in ("", "n", "rt", "ss", "ck", "ying")]
)


def table(random, classes):
    """Columns in unlike units, with ties and missing values. Fresh rows hold a new category."""
    count = TRAINING_ROWS + FRESH_ROWS
    labels = random.permutation(count) % classes

    def signal():
        return random.normal(
            random.normal(0, 0.7, classes)[labels], random.uniform(0.7, 1.3, classes)[labels]
        )

    def category(values):
        codes = np.clip(signal() * len(values) / 5 + len(values) / 2, 0, len(values) - 1).astype(int)
        return np.array(values, dtype=object)[codes]

    shares = random.dirichlet(np.full(len(WORDS), 2.0), classes).cumsum(axis=1)
    drawn = WORDS[(random.random((count, 12, 1)) > shares[labels, None, :-1]).sum(axis=2)]
    frame = pd.DataFrame(
        {
            "balance": (signal() * 900 + 300).round(2),
            "ratio": signal() * 0.01 + 0.05,
            "visits": random.poisson(np.exp(signal() / 2 + 1)).astype(float),
            "flag": (signal() > 1).astype(float),
            "income": np.exp(signal() / 2 + 10).round(),
            "dose": np.exp(signal() / 3).round(1) + 0.1,
            "ward": category(list("abcdefg")),
            "grade": category(["low", "mid", "high"]),
            "note": [
                " ".join(words[:size])
                for words, size in zip(drawn, random.integers(0, 13, count), strict=True)
            ],
        }
    )
    for name in ("balance", "visits", "dose", "ward"):
        frame.loc[random.random(count) < 0.07, name] = np.nan
    frame.loc[TRAINING_ROWS::50, ["ward", "note"]] = "unseen", "words never met"
    frame.loc[TRAINING_ROWS + 1 :: 50, ["ratio", "grade"]] = np.nan
    return frame, np.array(list("pqrs"))[labels]


class Builder:
    """Draws the parts that suit one family of classifier: linear, gaussian, counts, flags or codes."""

    def __init__(self, random, classes):
        self.random, self.classes = random, classes
        self.family = self.pick(*["linear"] * 5, "gaussian", "gaussian", "counts", "counts", "flags", "codes")

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def bins(self):
        encode = "ordinal" if self.family == "codes" else self.pick("ordinal", "onehot-dense")
        strategy = self.pick("uniform", "quantile")
        return pre.KBinsDiscretizer(
            4, encode=encode, strategy=strategy, quantile_method="averaged_inverted_cdf"
        )

    def scaler(self):
        return self.pick(
            pre.StandardScaler(with_mean=self.chance(0.8)),
            pre.MinMaxScaler(clip=self.chance()),
            pre.RobustScaler(),
            pre.MaxAbsScaler(),
            pre.PowerTransformer(),
            "passthrough",
        )

    def numbers(self, positive):
        steps = [SimpleImputer(strategy=self.pick("mean", "median", "most_frequent"))]
        if positive and self.chance(0.7):
            functions = map(pre.FunctionTransformer, (np.log, np.log1p, np.sqrt))
            steps.append(self.pick(*functions, pre.PowerTransformer("box-cox")))
        else:
            steps[0].add_indicator = self.chance(0.4)
        steps.append(self.scaler())
        if self.family == "codes":
            steps.append(self.bins())
        elif self.family == "counts":
            steps.append(self.pick(pre.MinMaxScaler(clip=True), self.bins(), pre.Binarizer(threshold=0.3)))
        elif self.chance():
            union = FeatureUnion([("pca", PCA(1)), ("best", selection.SelectKBest(k=1))])
            norm = pre.Normalizer(self.pick("l1", "l2", "max"))
            steps.append(self.pick(PCA(2, whiten=self.chance()), TruncatedSVD(1), norm, self.bins(), union))
        return make_pipeline(*steps)

    def categories(self):
        rare = self.pick({}, {}, {"min_frequency": 20}, {"max_categories": 3})
        imputer = self.pick(SimpleImputer(strategy="most_frequent"), SimpleImputer(strategy="constant"))
        imputer.add_indicator = self.chance(0.2) and self.family != "codes"
        if self.family == "codes":
            encoder = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False, **rare)
            return make_pipeline(imputer, encoder)
        if self.chance(0.25):
            encoder = pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9, **rare)
            return (
                make_pipeline(imputer, encoder)
                if self.chance()
                else encoder.set_params(encoded_missing_value=8)
            )
        unknown, drop = (
            self.pick("ignore", "infrequent_if_exist"),
            self.pick(None, None, "first", "if_binary"),
        )
        encoder = pre.OneHotEncoder(handle_unknown=unknown, drop=drop, sparse_output=False, **rare)
        return make_pipeline(imputer, encoder) if self.chance() else encoder

    def vectorizer(self):
        options = self.pick(
            {},
            {"ngram_range": (1, 2), "stop_words": ["the"]},
            {"analyzer": "char", "ngram_range": (2, 3), "lowercase": False},
            {"analyzer": "char_wb", "ngram_range": (3, 5), "strip_accents": "unicode"},
            {"binary": True},
        )
        weighting = {"norm": self.pick("l2", "l2", "l1", None), "use_idf": self.chance(0.8)}
        buckets, signed = self.pick(64, 1 << 15), self.family == "linear" and self.chance()
        return self.pick(
            text.CountVectorizer(**options),
            text.TfidfVectorizer(**options, **weighting, sublinear_tf=self.chance(), min_df=self.pick(1, 3)),
            make_pipeline(text.CountVectorizer(**options), text.TfidfTransformer(**weighting)),
            text.HashingVectorizer(
                **options, n_features=buckets, alternate_sign=signed, norm=weighting["norm"]
            ),
            make_pipeline(
                text.HashingVectorizer(**options, n_features=buckets, alternate_sign=False),
                text.TfidfTransformer(),
            ),
        )

    def words(self):
        if self.family == "gaussian" or (self.family != "counts" and self.chance(0.2)):
            small = self.pick(text.TfidfVectorizer(max_features=9), text.HashingVectorizer(n_features=8))
            analysis = [self.vectorizer(), selection.VarianceThreshold(), TruncatedSVD(3), pre.Normalizer()]
            return self.pick(small, make_pipeline(*analysis))
        if self.chance(0.2):
            return FeatureUnion(
                [("a", self.vectorizer()), ("b", self.vectorizer())], transformer_weights={"b": 2.0}
            )
        later = ["passthrough", selection.VarianceThreshold(), pre.MaxAbsScaler(), pre.Normalizer()]
        later += [make_pipeline(selection.VarianceThreshold(), TruncatedSVD(8))] * (self.family == "linear")
        return make_pipeline(self.vectorizer(), self.pick(*later))

    def selector(self):
        judge = linear_model.RidgeClassifier()
        return self.pick(
            selection.SelectKBest(k=5),
            selection.SelectPercentile(percentile=60),
            self.pick(selection.SelectFpr, selection.SelectFdr, selection.SelectFwe)(alpha=0.9),
            selection.GenericUnivariateSelect(param=70),
            selection.SelectFromModel(judge),
            selection.RFE(judge, step=0.5),
        )

    def classifier(self, is_dense):
        if self.family != "linear":
            kinds = {
                "gaussian": naive_bayes.GaussianNB(),
                "counts": self.pick(naive_bayes.MultinomialNB(), naive_bayes.ComplementNB(alpha=0.1)),
                "flags": naive_bayes.BernoulliNB(),
                "codes": naive_bayes.CategoricalNB(min_categories=4),
            }
            return kinds[self.family]
        return self.pick(
            linear_model.LogisticRegression(C=self.pick(0.1, 1, 30), max_iter=30),
            linear_model.LogisticRegressionCV(Cs=2, cv=2, max_iter=15),
            LinearSVC(max_iter=50),
            linear_model.SGDClassifier(
                self.pick("hinge", "log_loss", "modified_huber"), random_state=0, max_iter=20
            ),
            linear_model.RidgeClassifier(),
            linear_model.Perceptron(max_iter=20),
            LinearDiscriminantAnalysis() if is_dense else linear_model.RidgeClassifierCV(),
        )

    def wrapped(self, estimator, rows, labels):
        options = [
            lambda: GridSearchCV(estimator, {}, cv=2),
            lambda: RandomizedSearchCV(estimator, {}, n_iter=1, cv=2),
            lambda: FrozenEstimator(estimator.fit(rows, labels)),
        ]
        if self.classes == 2:
            method = self.pick("sigmoid", "isotonic")
            options += [
                lambda: FixedThresholdClassifier(
                    estimator, threshold=0.3, pos_label=self.pick("p", "q", None)
                ),
                lambda: TunedThresholdClassifierCV(estimator, cv=0.3, thresholds=12, random_state=0),
                lambda: CalibratedClassifierCV(estimator, method=method, cv=2, ensemble=False),
                lambda: CalibratedClassifierCV(
                    FrozenEstimator(estimator.fit(rows, labels)), method=method, cv=2
                ),
            ]
        return self.pick(*options)()

    def estimator(self, rows, labels):
        branches = [
            ("numbers", self.numbers(False), NUMBERS),
            ("positive", self.numbers(True), POSITIVE),
            ("categories", self.categories(), CATEGORIES),
        ]
        branches = [branch for branch in branches if self.chance(0.8)] or branches
        has_text = self.family != "codes" and self.chance(0.45)
        if has_text:
            branches = [*branches * self.chance(0.7), ("note", self.words(), "note")]
        is_dense = not has_text or self.family == "gaussian"
        weights = {branches[0][0]: 0.5} if self.chance(0.2) and self.family != "codes" else None
        steps = [
            ColumnTransformer(branches, transformer_weights=weights, sparse_threshold=float(not is_dense))
        ]
        if self.chance(0.3):
            steps.append(self.selector())
        elif self.family in ("linear", "gaussian") and is_dense and self.chance(0.3):
            steps.append(self.pick(pre.StandardScaler(), pre.Normalizer(), PCA(0.99)))
        estimator = make_pipeline(*steps, self.classifier(is_dense))
        return self.wrapped(estimator, rows, labels) if self.chance(0.3) else estimator


def fitted(seed):
    """An estimator, its training rows, fresh rows, and its own labels for those."""
    random = np.random.default_rng(seed)
    classes = int(random.choice([2, 2, 3, 4]))
    frame, labels = table(random, classes)
    rows, fresh, labels = frame[:TRAINING_ROWS], frame[TRAINING_ROWS:], labels[:TRAINING_ROWS]
    np.random.seed(seed)  # for the steps that take no seed of their own here
    for _ in range(20):
        try:
            estimator = Builder(random, classes).estimator(rows, labels).fit(rows, labels)
            return estimator, rows, fresh, estimator.predict(fresh)
        except ValueError:  # scikit-learn itself refuses this draw, as when no column is selected
            continue
    raise AssertionError(f"Seed {seed} gives no pipeline that scikit-learn can fit.")
