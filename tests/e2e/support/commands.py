"""Runs `dask-hpa` commands in this process, and builds the objects that users would bring to them."""

import asyncio
import contextlib
import json

from click.testing import CliRunner

from dask_hpa import names
from dask_hpa.cli import main
from dask_hpa.kube.client import connect
from dask_hpa.sandbox.waiting import wait_for
from dask_hpa.server.api.review import REVIEWS
from tests.e2e.support import ApiError, manifests


class Commands:
    def __init__(self, kubeconfig, namespace):
        self._flags = ["--kubeconfig", str(kubeconfig), "-n", namespace]

    def run(self, line):
        return CliRunner().invoke(main, [*line.split(), *self._flags], catch_exceptions=False)

    def ok(self, line):
        result = self.run(line)
        assert result.exit_code == 0, result.output
        return result.output

    def refused(self, line):
        result = self.run(line)
        assert result.exit_code == 1, result.output
        return result.output

    def json(self, line):
        result = self.run(f"{line} -o json")
        assert result.stdout, result.output
        return json.loads(result.stdout)


def never_scheduled(objects):
    """The controllers treat these as any others, and no process starts."""
    for thing in objects:
        if thing["kind"] == "Deployment":
            thing["spec"]["template"]["spec"]["schedulerName"] = "nobody"
    return objects


def plain_workers(name="workers", **options):
    return manifests.workers(name, labelled=False, drain=False, **options)


def namespace_user(sandbox, namespace, role):
    """The kubeconfig of someone who has this built-in role in the namespace, and nothing else."""
    user = f"{role}-of-{namespace}"
    sandbox.kubectl("create", "rolebinding", role, "-n", namespace, f"--clusterrole={role}", f"--user={user}")
    access = {"namespace": namespace, "verb": "list", "resource": "pods"}
    if role == "dask-hpa-viewer":
        access |= {"group": names.EXTERNAL_API, "resource": names.REPORT}
    review = {"spec": {"user": user, "resourceAttributes": access}}
    wait_for(
        lambda: sandbox.rest.call("POST", REVIEWS, review)["status"]["allowed"], "the role to take effect"
    )
    return sandbox.user_kubeconfig(user, namespace=namespace)


def with_kube(sandbox, work):
    async def run():
        async with connect(str(sandbox.kubeconfig)) as kube:
            return await work(kube)

    return asyncio.run(run())


@contextlib.contextmanager
def admission_refuses(sandbox, namespace, sample, message, *, unless="false", while_hpa=None):
    """The API server answers 403 to the creation of objects like `sample`, as a webhook's denial does."""
    group, _, version = sample["apiVersion"].partition("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": [f"{sample['kind'].lower()}s"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
        "validations": [{"expression": unless, "message": message, "reason": "Forbidden"}],
    }
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    binding = {"policyName": namespace, "validationActions": ["Deny"], "matchResources": here}
    if while_hpa:
        policy["paramKind"] = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
        binding["paramRef"] = {"name": while_hpa, "parameterNotFoundAction": "Allow"}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    specs = {"ValidatingAdmissionPolicy": policy, "ValidatingAdmissionPolicyBinding": binding}
    sandbox.apply([head | {"kind": kind, "spec": spec} for kind, spec in specs.items()])

    def refuses():
        route = f"/apis/{sample['apiVersion']}/namespaces/{namespace}/{rule['resources'][0]}"
        try:
            sandbox.rest.call("POST", route, sample | {"metadata": {"name": "sample"}})
        except ApiError as error:
            return message in str(error)
        sandbox.kubectl("delete", rule["resources"][0], "sample", "-n", namespace)
        return False

    try:
        wait_for(refuses, "the policy to take effect")
        yield
    finally:
        sandbox.kubectl("delete", *(f"{kind}/{namespace}" for kind in specs))
