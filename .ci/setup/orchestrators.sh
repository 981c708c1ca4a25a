# Airflow and Prefect, each in its own environment. Neither is put on PATH, where its Python would hide ours.
source "$(dirname "${BASH_SOURCE[0]}")/_install.sh"

install_once airflow with_uv apache-airflow-core==3.3.2 apache-airflow-providers-standard==1.23.0
install_once prefect with_uv prefect==3.9.1
export AIRFLOW_VENV="$TOOLS/airflow" PREFECT_VENV="$TOOLS/prefect"
