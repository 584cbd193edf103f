apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nodesift.metadata" (list . "") | nindent 2 }}
