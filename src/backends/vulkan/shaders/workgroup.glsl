// Folds over a whole workgroup. Every thread calls, and each function serves once in a shader.
shared float team_sums[threads / 8];
shared uint team_maxima[threads / 8];

float workgroup_sum(float own) {
  own = team_sum(own);
  if ((thread_index() & 7) == 0) team_sums[thread_index() >> 3] = own;
  barrier();
  precise float sum = 0;
  [[unroll]] for (int first = 0; first < threads / 8; first += 8) sum += team_sums[first + (thread_index() & 7)];
  return team_sum(sum);
}

uint workgroup_max(uint own) {
  own = team_max(own);
  if ((thread_index() & 7) == 0) team_maxima[thread_index() >> 3] = own;
  barrier();
  [[unroll]] for (int first = 0; first < threads / 8; first += 8)
    own = max(own, team_maxima[first + (thread_index() & 7)]);
  return team_max(own);
}
