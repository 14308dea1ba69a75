# A frame of the soak. It appends its start, each of its $STEPS steps and its end to the record.
# Its arguments, if it has any, are a CUDA program that runs meanwhile where there is a driver.

step=0
note() {
    echo "step $step"  # The keeper's notes in the log then show between which steps it was parked.
    echo "$1 $CUE_JOB/$CUE_IFRAME $CUE_ATTEMPT $step $2" >> record
    step=$((step + 1))
}

way=${SLOT:-forked}
while read -r cgroup; do
    case $cgroup in *cuefarm-launcher*) way=launched ;; esac
done < /proc/self/cgroup

trap 'note end stopped; exit 143' TERM
note start "$SOAK_HOST $CUE_GPU_CORES/$CUE_GPU_SHARE $way"
if [ "$1" ] && [ "$FAKE_NVML_STATE" ]; then
    "$@" &
fi
while [ $step -le "$STEPS" ]; do
    sleep 0.1
    note step
done

code=$((CUE_IFRAME % 7 == 0 && CUE_ATTEMPT == 1))
if [ "$!" ]; then
    wait $! || code=2
fi
trap '' TERM
note end $code
exit $code
