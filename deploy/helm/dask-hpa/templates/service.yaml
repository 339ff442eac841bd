apiVersion: v1
kind: Service
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "dask-hpa.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 8443, targetPort: https}
    {{- if .Values.publicMetrics }}
    - {name: http, port: 8080, targetPort: http}
    {{- end }}
