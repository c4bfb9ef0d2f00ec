"""What users do with a deployment."""

import ssl
from contextlib import closing
from http.client import HTTPSConnection

import numpy as np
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


def assert_clusters(peered):
    start = np.array([[2.0, 2.0], [8.0, 7.0]])
    rows = start[np.arange(40) % 2] + np.random.default_rng(0).uniform(-1, 1, (40, 2))
    with peered.connect(7440) as first, peered.connect(7450) as second:
        for client in (first, second):
            client.register("alice", PASSWORD)
        assert_classifies(second, publish(second))
        alice = veilml.ClusterClient(first, second)
        bounds = {"x": (0, 10), "y": (0, 10)}
        job = alice.propose(veilml.KMeans(n_clusters=2, init=start), bounds=bounds, owners=["alice"])
        alice.join(job, rows)
        result = alice.result(job, timeout=120)
    assert list(result.labels_) == [0, 1] * 20
    assert np.allclose(result.cluster_centers_, [rows[::2].mean(0), rows[1::2].mean(0)], atol=0.01)


def names_in(certificate):
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    return extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(
        x509.DNSName
    )
