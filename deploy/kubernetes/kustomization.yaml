# Edit prerender.yaml and the image, create the Secrets (docs/deploy.md), then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [control.yaml, proxy.yaml, renderer.yaml]
images:
  - {name: prerender-proxy, newName: registry.example/prerender-proxy, newTag: 0.2.0}
configMapGenerator:
  - {name: prerender, files: [prerender.yaml]}
# What the three roles have in common.
patches:
  - {path: pod.yaml, target: {kind: Deployment}}
