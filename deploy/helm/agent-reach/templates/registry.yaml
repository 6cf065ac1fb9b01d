{{ include "reach.deployment" (dict "root" . "part" "registry") }}
          args:
            - registry
            {{- range $name, $value := .Values.settings }}
            - {{ printf "--%s=%s" (replace "_" "-" $name) (toJson $value | trimAll "\"") | quote }}
            {{- end }}
