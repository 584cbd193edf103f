{{- if not (include "nodesift.isShadow" .) }}
{{- /*
The pods create the Lease, so Helm does not know it. As a hook, it is deleted after the release's role,
without which a pod that is still ending cannot create it again.
*/}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
