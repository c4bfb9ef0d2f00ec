"""What users do with a deployment."""

import ssl
from contextlib import closing
from http.client import HTTPSConnection

from cryptography import x509
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

import veilml

ORIGIN = "https://www.example.org"
PASSWORD = "correct horse battery"
ROWS, LABELS = load_iris(return_X_y=True)
ESTIMATOR = GaussianNB().fit(ROWS, LABELS)


def publish(client):
    return client.publish(veilml.load_model(ESTIMATOR), name="iris")


def assert_classifies(client, token):
    with client.classifier(token) as classifier:
        for rows in (ROWS[70:71], ROWS):
            assert list(classifier.predict(rows)) == list(ESTIMATOR.predict(rows))


def assert_serves_pages(gateway, ca_file):
    """A call to each service is answered by that service, for the listed origin alone."""

    def status(call, origin):
        context = ssl.create_default_context(cafile=ca_file)
        with closing(HTTPSConnection(gateway, context=context, timeout=30)) as connection:
            headers = {"origin": origin, "content-type": "application/proto"}
            connection.request("POST", f"/veilml.v1.{call}", b"", headers)
            return connection.getresponse().status

    assert status("ModelStoreService/Describe", ORIGIN) == 200
    assert status("ClassificationService/Score", ORIGIN) == 401
    assert status("ModelStoreService/Describe", "https://other.example.org") == 403


def names_in(certificate):
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    return extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(
        x509.DNSName
    )
