# Runs the filler, and stays up after it. Kubernetes starts the trainer only once it has seen this
# container running, and would start a filler that has finished its work all over again.
trap 'kill -TERM "$child" 2>/dev/null; wait; exit 0' TERM
"$@" &
child=$!
wait "$child"
echo "the filler ended with status $?; training goes on" >&2
while :; do
  sleep 3600 &
  child=$!
  wait "$child"
done
