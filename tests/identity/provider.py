"""A real OpenID Connect provider, and a person who answers its pages."""

import re
import secrets
import subprocess
from pathlib import Path

import pytest
import requests

from veilml_services.initialise import initialise

FOLDER = Path(__file__).parent


class Provider:
    def __init__(self, folder):
        if not (FOLDER / "node_modules").exists():
            pytest.skip("`make test-identity` installs the provider")
        list(initialise(folder, servers=["provider"]))
        self.ca_file, secret = folder / "ca.crt", secrets.token_hex(12)
        command = ["node", FOLDER / "provider.mjs", folder / "provider", secret]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.issuer = next(line.split()[1] for line in self._process.stdout if line.startswith("issuer "))
        self.settings = {
            "oidc_issuer": self.issuer,
            "oidc_client_id": "veilml",
            "oidc_client_secret": secret,
            "oidc_ca_file": self.ca_file,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def answer(self, url, code, subject):
        """Type the code, log in as `subject` and consent. With no subject, refuse."""
        with requests.Session() as browser:
            browser.verify, browser.trust_env = str(self.ca_file), False

            def submit(page, **typed):
                action = re.search(r'<form[^>]* action="([^"]+)"', page.text)[1]
                hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
                return browser.post(action, data=dict(hidden) | typed, timeout=30)

            confirmation = submit(browser.get(url, timeout=30), user_code=code)
            if subject is None:
                submit(confirmation, abort="yes")
            else:
                consent = submit(submit(confirmation), login=subject, password="anything")
                assert "Success" in submit(consent).text
