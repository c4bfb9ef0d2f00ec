"""What users do with a deployment."""

from cryptography import x509
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import veilml

PASSWORD = "correct horse battery"
ROWS, LABELS = load_iris(return_X_y=True)
ESTIMATOR = GaussianNB().fit(ROWS, LABELS)


def publish(client):
    return client.publish(veilml.load_model(ESTIMATOR), name="iris")


def assert_classifies(client, token):
    with client.classifier(token) as classifier:
        for rows in (ROWS[70:71], ROWS):
            assert list(classifier.predict(rows)) == list(ESTIMATOR.predict(rows))


def names_in(certificate):
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    return extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(
        x509.DNSName
    )
