# A CA and a certificate from cert-manager. Install the chart with certificates.existingSecret=cloudhold-serving.
# cloudhold publishes the Secret's ca.crt to both webhook configurations, so the CA injector is not needed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: cloudhold-self-signed
  namespace: cloudhold-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: cloudhold-ca
  namespace: cloudhold-system
spec:
  isCA: true
  commonName: cloudhold CA
  secretName: cloudhold-ca
  duration: 43800h
  issuerRef:
    name: cloudhold-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: cloudhold-ca
  namespace: cloudhold-system
spec:
  ca:
    secretName: cloudhold-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: cloudhold-serving
  namespace: cloudhold-system
spec:
  dnsNames: [cloudhold.cloudhold-system.svc]
  usages: [digital signature, server auth]
  secretName: cloudhold-serving
  issuerRef:
    name: cloudhold-ca
