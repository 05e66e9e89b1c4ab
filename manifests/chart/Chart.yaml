apiVersion: v2
name: cloudhold
description: Keeps a Kubernetes object from disappearing until the cloud confirms that everything made for it is gone
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
