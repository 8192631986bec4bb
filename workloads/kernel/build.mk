$(eval $(call c-program,kernel,pipe-crowd,crowd.c))
