# The setup and the teardown of a slot in the soak, which append to the record.

folder=${CUE_ENV%/*}
slot=${folder##*/}

case $1 in
setup)
    tail -f /dev/null &  # This is the server that a fault may kill.
    echo "SLOT=$(sh "$0" watch &)" >> "$CUE_ENV"
    ;;
watch)
    # It stays to note the slot's end, and lets the setup go on by closing its output.
    now=$(date +%s) || exit  # A stop that ends `date` must not leave half a line.
    sleep 3600 > /dev/null &
    trap 'echo "gone $slot" >> record; exit 143' TERM
    echo "setup $slot $CUE_JOB $SOAK_HOST $CUE_GPU_CORES/$CUE_GPU_SHARE $now" >> record
    echo "$slot"
    exec > /dev/null
    wait
    ;;
teardown)
    sleep 0.1  # A frame that did not wait for the teardown would start in this time.
    echo "teardown $slot" >> record
    ;;
esac
