# The number is that of its protocol, so that the lab never takes another revision's keeper.
# It uses nothing outside this folder, so that the lab can build it alone (install/first_use.py).
$(eval $(call tool-program,keeper,bytelab-keeper3,$(wildcard tools/keeper/*.c)))
